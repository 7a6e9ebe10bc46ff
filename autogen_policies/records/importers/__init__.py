"""Chats out of the files that people already have. Nothing here imports AutoGen."""

from ...textfile import UnreadableFile
from .chat import Chat, Recording
from .detect import read_chats

__all__ = ["Chat", "Recording", "UnreadableFile", "read_chats"]
