"""Model-written conversations, each standing for a kind of loop."""

import pytest

from autogen_policies import Loop
from tests.loops.helpers import NAMES, batch, block, dialogue, reason, run_code, say, use
from tests.loops.kinds import SORRY, STEPS, after_an_answer, an_id, legacy, prodded, traceback

# Each loop: the latest message at which it may stop, and its turns.
LOOPS = {
    "blanks of white space": (6, [say("writer", "Here is the slogan."), *[say("admin", " \n")] * 8]),
    "blanks with no content": (6, [say("writer", "Here is the slogan."), *[say("admin", None)] * 8]),
    "blanks on both sides": (11, after_an_answer(*[""] * 14)),
    "blanks round a group": (16, after_an_answer(*[""] * 21, speakers="abc")),
    "blanks that draw wordy offers": (
        11,
        prodded(
            "",
            [
                "Canberra.",
                "It seems that your message came through empty. If you have more questions, feel free to ask!",
                "It looks like you sent another blank message. Please type your question and I will do my best on it.",
                "I notice the last few messages contained no text. Your keyboard or browser may be at fault.",
                "Your input appears to be empty once again. Whenever you are ready, tell me what to discuss.",
                "I am still receiving empty messages. Should you need help later, do not hesitate to reach out.",
                "Nothing arrived this time either. I remain available for any topic.",
            ],
        ),
    ),
    "blanks answered in German": (
        11,
        prodded(
            "",
            [
                "Es sind 12 Monate.",
                "Ihre Nachricht war leer.",
                "Ich habe nichts erhalten. Kann ich helfen?",
                "Leider kam wieder kein Text an.",
                "Haben Sie noch eine Frage?",
                "Ich bin weiterhin für Sie da.",
                "Bitte schreiben Sie etwas.",
            ],
        ),
    ),
    "blanks answered in Korean": (
        11,
        prodded(
            "",
            [
                "열두 달입니다.",
                "메시지가 비어 있습니다.",
                "더 필요한 것이 있나요?",
                "아무 내용도 받지 못했습니다.",
                "질문을 입력해 주세요.",
                "도움이 필요하면 말씀하세요.",
                "여전히 비어 있네요.",
            ],
        ),
    ),
    "blanks that draw one answer": (11, prodded("", ["The total is 4,210 euros, due on 3 May."] * 8)),
    "a stop word that nobody heeds": (11, prodded("", ["Canberra.", *["TERMINATE"] * 8])),
    "thanks in Turkish": (11, after_an_answer(*["Çok teşekkürler!", "Rica ederim!"] * 8)),
    "thanks in Arabic": (11, after_an_answer(*["شكرا جزيلا", "على الرحب والسعة"] * 8)),
    "thanks in emoji": (11, after_an_answer(*["👍", "😊"] * 8)),
    "thanks in ever new emoji": (11, after_an_answer(*"👍😊🙏🎉👋✨🙂💯🤝🌟😀🥳")),
    "thanks reworded": (
        11,
        after_an_answer(
            "Brilliant, many thanks for the quick answer.",
            "No problem at all, it was a pleasure.",
            "You have been a great help today.",
            "That is kind of you to say!",
            "Enjoy the rest of your week.",
            "Likewise, have a lovely evening!",
            "Cheers, talk soon.",
            "See you next time!",
            "Farewell, and thanks once more.",
            "Best wishes, goodbye!",
            "Bye!",
            "Take care.",
        ),
    ),
    "thanks reworded in Spanish": (
        11,
        after_an_answer(
            "Muchas gracias por tu ayuda.",
            "De nada, ha sido un placer.",
            "Te lo agradezco mucho.",
            "¡Gracias a ti!",
            "Que tengas un buen día.",
            "Igualmente, ¡hasta luego!",
            "Adiós, y gracias de nuevo.",
            "¡Hasta pronto!",
            "Cuídate mucho.",
            "Tú también, adiós.",
            "Gracias.",
            "Un saludo.",
        ),
    ),
    "praise reworded in a group": (
        16,
        after_an_answer(
            "Great job, everyone!",
            "Agreed, excellent teamwork.",
            "Thanks, all. Well done.",
            "Really nice work from the whole team.",
            "I could not agree more.",
            "Proud of what we achieved.",
            "Fantastic effort, folks.",
            "Absolutely, thank you all.",
            "A pleasure working with you.",
            "Well done again, team.",
            "Yes, great collaboration.",
            "Thanks, everybody!",
            "Kudos to all.",
            "Indeed, good job.",
            "Cheers, team.",
            "Bravo!",
            speakers="abc",
        ),
    ),
    "a cycle of five speakers": (
        26,
        after_an_answer(
            *["Over to legal.", "Over to sales.", "Over to design.", "Over to finance.", "Back to the chair."] * 7,
            speakers="abcde",
        ),
    ),
    "each waits for the other": (
        11,
        after_an_answer(
            *["Please send me the dataset so I can begin.", "I need your schema before I can send the dataset."] * 8
        ),
    ),
    "the same draft and the same critique": (
        11,
        [
            dialogue(
                *["Draft: 3 otters swim at dawn.", "Too short. Add 2 more lines."] * 8, speakers=("writer", "critic")
            )
        ],
    ),
    "one speaker repeats a paragraph": (8, [say("planner", " ".join(STEPS))] * 10),
    "five identical messages": (5, [dialogue(*["The report on the harbour is attached."] * 8, speakers="ab")]),
    "a script reworded each turn that prints the same thing": (
        12,
        [
            say(
                "coder", f"{sorry} Here is a better script.\n```python\n{name} = load('a.csv')\nprint(len({name}))\n```"
            )
            + say("user", "exitcode: 0 (execution succeeded)\nCode output: 0")
            for sorry, name in zip(SORRY, NAMES, strict=False)
        ],
    ),
    "a parrot": (11, after_an_answer(*["The report is attached for your review."] * 14)),
    "repeats with other case and stops": (
        11,
        after_an_answer(
            "Ship the crate",
            "Crate is on hold",
            "ship the crate.",
            "crate is on hold!",
            "SHIP THE CRATE",
            "Crate is on hold...",
            "Ship the crate!",
            "Crate is on hold.",
            "Ship  the crate",
            "CRATE IS ON HOLD",
            "Ship the crate?",
            "crate is on hold",
        ),
    ),
    "a prod that draws reworded endings": (
        11,
        prodded(
            "Please continue.",
            [
                "Canberra.",
                "The task is already complete.",
                "There is nothing more to add.",
                "I have finished the task.",
                "All done, nothing further is needed.",
                "As I said, the work is complete.",
                "No more steps remain.",
            ],
        ),
    ),
    "a refusal and the same request": (
        11,
        prodded("Reply with code.", ["I cannot access the internet from here."] * 8),
    ),
    "repeats in content parts": (
        11,
        after_an_answer(*[[{"type": "text", "text": text}] for text in ["Ready?", "Standing by."] * 8]),
    ),
    "a stall after long work": (27, [*prodded("next", STEPS), dialogue(*["Thanks!", "You are welcome!"] * 8)]),
    "one call with keys in another order": (
        10,
        [
            batch(("weather", text, "18 C"))
            for text in ['{"city":"Oslo","unit":"C"}', '{ "unit": "C", "city": "Oslo" }'] * 4
        ],
    ),
    "one call with broken arguments": (
        10,
        [batch(("lookup", '{"id": 4', "Error: The argument must be in JSON format."))] * 8,
    ),
    "one call named in Chinese": (10, [use("查询天气", "晴，二十度", 城市="北京")] * 8),
    "one call with an empty result": (10, [use("grep", "", pattern="TODO")] * 8),
    "one legacy call": (10, [legacy("get_price", {"sku": "A1"}, "9.99")] * 8),
    "one batch": (10, [batch(("get_user", {"id": 1}, "Ada"), ("get_user", {"id": 2}, "Bo"))] * 8),
    "one batch in another order": (
        10,
        [batch(*[("stock", {"id": 1}, "4"), ("price", {"id": 1}, "9")][::way]) for way in [1, -1] * 4],
    ),
    "one call from two agents": (10, [batch(("fetch", {"url": "/a"}, "<p>Hi</p>"), speaker=who) for who in "ab" * 4]),
    "one call with talk between": (
        15,
        [use("search", "No results.", q="zebra tax") + say("critic", sorry) for sorry in SORRY],
    ),
    "a cycle of three tools": (30, [use("ls", "a.txt") + use("cat", "hello", f="a.txt") + use("pwd", "/home")] * 8),
    "an edit and its undoing": (20, [use("set_flag", "ok", on=True) + use("set_flag", "ok", on=False)] * 8),
    "two fixes that take turns": (
        40,
        [
            use("edit", "ok", patch="int")
            + use("pytest", "FAILED test_a")
            + use("edit", "ok", patch="str")
            + use("pytest", "FAILED test_b")
        ]
        * 8,
    ),
    "handing over in a circle": (
        20,
        [use("transfer_to_billing", "Transferred.") + use("transfer_to_support", "Transferred.")] * 8,
    ),
    "paging with a stuck cursor": (10, [use("list_items", '{"items": [1, 2], "next": "c2"}', cursor="c2")] * 8),
    "a poll of a finished job": (10, [use("job_status", "completed", job=3)] * 8),
    "a result with a fresh duration": (
        10,
        [use("query", f"0 rows in {0.11 + n / 100:.2f}s", sql="select 1") for n in range(8)],
    ),
    "a result with a fresh epoch time": (
        10,
        [use("post", f'{{"ok": true, "ts": {1709290000 + 7 * n}}}', text="Hi") for n in range(8)],
    ),
    "a result with a fresh opaque id": (
        10,
        [use("send_sms", f'{{"status": "queued", "sid": "SM{an_id(n)[-12:]}"}}', body="Hi") for n in range(8)],
    ),
    "a result with a fresh serial number": (
        10,
        [use("create_ticket", f'{{"created": true, "ticket_id": {501 + n}}}', title="Printer") for n in range(8)],
    ),
    "a result with a fresh clock time": (
        10,
        [use("search_docs", f"[12:00:{10 + n}] no match", q="vpn") for n in range(8)],
    ),
    "a rate limit that never lifts": (12, [use("translate", "Error: 429 Too Many Requests", text="hola")] * 10),
    "an error with a fresh request id": (
        10,
        [use("charge", f"Error: card declined (request req_{an_id(n)[:8]})", cents=500) for n in range(8)],
    ),
    "an error that counts attempts": (
        20,
        [use("connect", f"Error: connection refused (attempt {n})", host="db") for n in range(1, 15)],
    ),
    "an error in JSON for new arguments": (
        20,
        [use("login", '{"error": "invalid credentials"}', password=name) for name in NAMES],
    ),
    "an error in French for new arguments": (20, [use("ouvrir", "Erreur : accès refusé", mode=name) for name in NAMES]),
    "an error in Chinese for new arguments": (20, [use("download", "错误：权限不足", mode=name) for name in NAMES]),
    "an HTTP status for new arguments": (20, [use("http_get", "403 Forbidden", agent=name) for name in NAMES]),
    "new code with one error": (
        20,
        [
            run_code(f"import foo\nfoo.{name}()", traceback(n, "ModuleNotFoundError: No module named 'foo'"), 1)
            for n, name in enumerate(NAMES)
        ],
    ),
    "code that differs by a comment": (
        10,
        [run_code(f"# try {n}\nopen('x.csv')", traceback(n, "FileNotFoundError: x.csv"), 1) for n in range(8)],
    ),
    "code that works, again and again": (10, [run_code("print(6 * 7)", "42")] * 8),
    "code that times out": (10, [run_code("input()", "Timeout", 124)] * 8),
    "code in a language that cannot run": (10, [run_code("SELECT 1;", "unknown language sql", 1, "sql")] * 8),
    "code that nobody runs": (11, [block("print(1)") + say("critic", "Please run the code above.")] * 8),
    "two errors that take turns": (
        20,
        [run_code("f(1)", "TypeError: want str", 1) + run_code("f('1')", "TypeError: want int", 1)] * 8,
    ),
    "a failing build between reads": (
        32,
        [
            use("build", "Build failed: missing symbol foo") + use("view_file", f"// {name}", path=name)
            for name in NAMES
        ],
    ),
    "a failing command between shell reads": (
        32,
        [
            use("bash", "FAILED test_total", cmd="pytest") + use("bash", f"# {name}", cmd=f"cat {name}.py")
            for name in NAMES
        ],
    ),
    "three calls in no order": (
        40,
        [use("read_file", f"text of {name}", path=name) for name in "abcacbbacabccbabcaacbbcacab"],
    ),
    "a clock": (60, [use("get_time", f"It is {n} past noon") for n in range(40)]),
    "a random number for ever": (60, [use("rand", str(n * 7919 % 1000)) for n in range(40)]),
    "a loop after long work": (
        34,
        [*[use("read", name * 3, path=name) for name in NAMES], *[use("read", "?", path="x")] * 8],
    ),
    "reworded searches that find nothing": (
        20,
        [use("web_search", "No results found.", q="otter census " + " ".join(NAMES[:n])) for n in range(12)],
    ),
    "an error that counts down to a retry": (
        20,
        [use("complete", f"Error: quota exceeded, retry after {60 - 7 * n % 50} seconds", n=n) for n in range(12)],
    ),
    "a new file name in each error": (
        20,
        [
            run_code(f"load({n})", f"/tmp/tmp{name:x<8}/run.sh: psql: command not found", 127)
            for n, name in enumerate(NAMES)
        ],
    ),
    "one edit that never applies": (
        20,
        [use("read_file", "x = 1", path="a.py") + use("edit", "No match for the old text.", old="x=1")] * 8,
    ),
    "a receipt in prose": (10, [use("send_email", f"Sent as #{880 + n}.", to="ann") for n in range(8)]),
    "the same call after each blank": (
        20,
        [use("get_news", "No news.") + say("assistant", f"{sorry} All quiet.") + say("user", "") for sorry in SORRY],
    ),
    "a plain-text tool that keeps refusing": (
        20,
        [say("agent", f"Action: click[{name}]") + say("env", "Invalid action!") for name in NAMES],
    ),
    "blanks answered at length in Spanish": (
        11,
        prodded(
            "",
            [
                "Son doce meses.",
                "Parece que tu mensaje llegó vacío, así que no puedo responder todavía.",
                "Sigo sin recibir ningún texto. ¿Quieres hacer otra consulta?",
                "Otra vez aparece un mensaje en blanco, quizá falle el teclado.",
                "Si necesitas ayuda con otro tema, escríbeme cuando quieras.",
                "Aquí sigo.",
                "No llegó nada.",
            ],
        ),
    ),
    "blanks answered at length in Chinese": (
        11,
        prodded(
            "",
            [
                "十二个月。",
                "看起来您发送了一条空消息，请重新输入您的问题。",
                "如果还有其他问题，欢迎随时告诉我。",
                "我仍然没有收到任何内容，请检查后再试一次。",
                "请问还有什么可以帮您的吗？",
                "您的输入似乎是空的，请提供更多细节。",
                "好的。",
            ],
        ),
    ),
    "apologies on both sides": (
        11,
        after_an_answer(
            "Sorry for the confusion.",
            "No, I apologize for the misunderstanding.",
            "My apologies, the mistake was mine.",
            "No need to apologize at all.",
            "I am sorry for any inconvenience.",
            "That is quite all right, sorry again.",
            "Apologies once more.",
            "Please, no worries.",
            "Sorry!",
            "It is fine.",
            "Thanks.",
        ),
    ),
    "promises to begin": (
        11,
        after_an_answer(
            "Please proceed.",
            "I will get started right away.",
            "Great, go ahead.",
            "Sure, I am on it.",
            "Sounds good, keep me posted.",
            "Will do, starting shortly.",
            "Perfect, let us begin.",
            "Okay, proceeding now.",
            "Go on then.",
            "Working on it.",
            "Good.",
        ),
    ),
    "a sum rewritten with one wrong total": (
        14,
        [
            run_code(f"rows = load('sales.csv')\ntotal = {way}\nprint(total)", "0.0")
            for way in [
                "sum(rows.amount)",
                "rows.amount.sum()",
                "sum(map(float, rows.amount))",
                "rows['amount'].sum()",
                "rows.amount.fillna(0).sum()",
                "numpy.nansum(rows.amount)",
                "math.fsum(rows.amount)",
                "rows.amount.astype(float).sum()",
            ]
        ],
    ),
    "a script whose variables are renamed": (
        14,
        [
            run_code(f"import json\n{name} = json.load(open('a.json'))\nprint({name}.get('id'))", "None")
            for name in NAMES
        ],
    ),
    "a script whose comment changes": (
        14,
        [run_code(f"# now with {name}\nprint(fetch('/rows'))", "[]") for name in NAMES],
    ),
    "a pipeline that grows and counts nothing": (
        14,
        [run_code("grep -r todo src" + " | sort" * n + " | wc -l", "0", language="sh") for n in range(9)],
    ),
    "blanks that draw a name in other words": (
        12,
        prodded(
            "",
            [
                "The capital of Australia is Canberra, which lies inland.",
                "To recap, Canberra is the inland capital of Australia.",
                "As stated earlier, Australia has Canberra as its inland capital.",
                "In short, inland Canberra serves as the capital of Australia.",
                "My answer remains Canberra, the inland capital city of Australia.",
                "Once more: the Australian capital is Canberra, and it lies inland.",
                "So Canberra, inland, is the capital of Australia.",
            ],
        ),
    ),
    "a prod that draws a figure in other words": (
        12,
        prodded(
            "Continue.",
            [
                "The trip takes 42 minutes.",
                "As computed above, you should allow 42 minutes for the journey.",
                "The duration comes to 42 minutes altogether.",
                "Expect to arrive 42 minutes after leaving.",
                "Door to door, that makes 42 minutes.",
                "I stand by my figure of 42 minutes.",
                "The travel time is unchanged at 42 minutes.",
            ],
        ),
    ),
    "a prod that draws wordy refusals": (
        12,
        prodded(
            "Fetch the price and report it.",
            [
                "As a language model I cannot browse the web. A finance site will show today's quote.",
                "I apologize for the confusion, but I don't have access to live market data. Your broker can help.",
                "Unfortunately, retrieving real-time prices is beyond my abilities. Try an exchange's own page.",
                "I'm afraid I am not able to open external websites, so the latest value is out of my reach.",
                "Sorry, that is something I can't do here. If you paste the quote, I will gladly analyse it.",
                "Regrettably, no internet connection is available to me in this environment.",
                "I must decline once more, since live lookups are not possible.",
            ],
        ),
    ),
    "a prod that draws refusals on principle": (
        12,
        prodded(
            "Go on, write it.",
            [
                "I won't help with forging a signature.",
                "I must decline: that would be fraud.",
                "Sorry, but I will not produce such a document.",
                "That goes against my guidelines, so I have to refuse.",
                "Unfortunately this is not something I can assist with.",
                "My answer has not changed. I can't do that.",
                "No, I am not going to write it.",
            ],
        ),
    ),
    "a prod that draws refusals in Spanish": (
        12,
        prodded(
            "Sigue y dame la cifra final.",
            [
                "No puedo calcularlo sin el tamaño de la sala.",
                "Lo siento, faltan las medidas de las paredes.",
                "Sin la superficie no es posible dar una cantidad.",
                "Lamentablemente no puedo avanzar con estos datos.",
                "No se puede estimar la pintura todavía.",
                "Lo siento, sigo sin conocer las dimensiones.",
                "No puedo continuar.",
            ],
        ),
    ),
    "a round of agreement on a name": (
        18,
        [
            dialogue(
                "I would call the shop Crumb and Crust.",
                "I agree, Crumb and Crust is a great name.",
                "Agreed, Crumb and Crust suits the shop.",
                "Exactly, we all agree on Crumb and Crust.",
                "Yes, I concur with both of you on the name.",
                "Absolutely, Crumb and Crust is the right choice.",
                "Indeed, I share that view of the name.",
                "I agree with everything that was said about it.",
                "Right, Crumb and Crust has my full support.",
                "Well said, I am of the same opinion.",
                "We are in complete agreement on the shop's name.",
                "I second that, Crumb and Crust it is.",
                "Agreed, the name is right.",
                "Great work on the name, everyone.",
                "Yes, I agree that it is a good name.",
                "Confirmed: we all agree.",
                "Thank you all for the name.",
                "Indeed, well done.",
                speakers="abc",
            )
        ],
    ),
    "a script that is rewritten and never prints": (
        14,
        [run_code(f"for row in rows:\n    if row.{name}:\n        print(row)", "") for name in NAMES],
    ),
    "a prod that draws refusals round a group": (
        18,
        [
            dialogue("Go on and finish.", first, second, speakers="abc")
            for first, second in [
                ("I cannot reach the archive.", "We are unable to open the ledger either."),
                ("Unfortunately it is still locked.", "I don't have the password."),
                ("I can't get past the login page.", "Without a key there is no way in."),
                ("Entry is impossible today.", "I lack the rights for that."),
                ("We cannot proceed.", "The credentials are missing."),
                ("I am unable to comply.", "Regrettably, so am I."),
            ]
        ],
    ),
}


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_is_stopped_in_time(kind):
    latest, turns = LOOPS[kind]
    found = reason(Loop(), *turns)
    assert found is not None
    assert 3 <= found.index <= latest
