"""Recorded chats: reading them from files, and replaying a policy over them."""
