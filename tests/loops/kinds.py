"""Pieces of the model-written conversations."""

import json
import uuid

from tests.loops.helpers import NAMES, dialogue, say

TEN = NAMES[:10]
SORRY = ["Sorry.", "Let me retry.", "My mistake.", "One more go.", "Apologies.", "Trying again.", "Hmm.", "Once more."]
MOVES = "e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6 O-O Be7 Re1 b5 Bb3 d6 c3 O-O"
STEPS = [
    "Sand the old paint off the frame.",
    "Fill any cracks with wood putty.",
    "Brush on a thin coat of primer.",
    "Leave it overnight somewhere dry.",
    "Roll the colour on along the grain.",
    "Peel off the masking tape slowly.",
    "Screw the hinges back into place.",
    "Wax the edges so that nothing sticks.",
]


def an_id(number):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, str(number)))


def prodded(prod, replies):
    return [say("assistant", reply) + say("user", prod) for reply in replies]


def after_an_answer(*texts, speakers=("user", "assistant")):
    return [say("assistant", "Canberra."), dialogue(*texts, speakers=speakers)]


def traceback(line, error):
    return f'Traceback (most recent call last):\n  File "/tmp/tmp_code_{an_id(line)[:8]}.py", line {line}\n{error}'


def legacy(name, arguments, result):
    call = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "name": "assistant", "content": None, "function_call": call},
        {"role": "function", "name": name, "content": result},
    ]


def picture(number):
    return say("user", [{"type": "image_url", "image_url": {"url": f"https://example.invalid/{number}.png"}}])
