"""All that reads a chat's language. No model is called, and nothing is downloaded.

The theory: a chat is work, and comment on that work. Work brings news, which is a word, a figure or code that the
recent messages lack. That holds in any language, so structure carries each decision, and a short table of cues only
tells thanks and verdicts from objections, promises and requests.

    remark       One text by itself: its words, its figures, and what its first and last sentences do.
    standing     Each message against those before it: work or comment, and what it leaves open.
    answer       The deliverable: the message that scores best for its place in the chat.
    progress     What the judge, `Settled()` and `Loop()` share. It reads each message at most once.
    signals      Whether a stop word is meant or only mentioned. That needs one sentence, and no chat.
    calls        What a tool is for, and whether a request only tries the last one again.
    outputs      What a tool's or a program's output says of itself.
    cues         The words that these rules listen for; `signal_cues` has those of the stop word.

A chat is settled when comment has run on for a few messages and nothing is open. It has stalled when comment runs on
for much longer, or when one agent keeps asking. Only the two ends of a long text are read, so the time is bounded.
"""
