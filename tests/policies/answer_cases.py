"""Model-written chats, by kind, each with a policy and a text that its answer must hold.

They are tests, and `benchmarks/endings.py` fits the answer's weights to them as well as to recorded chats.
"""

import json
from pathlib import Path

from autogen_policies import Finished, Keyword, Settled
from tests.policies.helpers import TASK, ask, results, say, talk
from tests.policies.wordy_chats import (
    ORCHARD,
    POEM,
    PRAISE_OF_THE_POEM,
    SETTLED,
    SMALL_TALK,
    SOLVED,
    TAILS_IN_OTHER_LANGUAGES,
    TEAMS_IN_OTHER_LANGUAGES,
    chat,
)

APPROVE = Keyword("APPROVE", "APPROVED")
DRAFT = "Fresh bread, every day."
RAN = "exitcode: 0 (execution succeeded)\nCode output: "
FAILED = "exitcode: 1 (execution failed)\nCode output: ModuleNotFoundError: atlas"
PASSED = "The kitchen has passed the order to the lead."
STOP = chat("closer: TERMINATE")


def reviewed(last, draft=DRAFT, objection="Too flat. Say why people should come."):
    return talk("We have bread.", objection, draft, last)


def between(names, *texts):
    """The task, then the two `names` taking turns."""
    return [say(names[(number - 1) % 2] if number else "user", text) for number, text in enumerate(texts)]


VERDICTS = [
    "APPROVE",
    "Looks good to me. APPROVE",
    "Much better, thank you! APPROVE",
    "The draft is APPROVED.",
    "Verdict: APPROVED",
    "I APPROVE this version.",
    "Great job! I have no further comments.\n\n**APPROVE**",
    "This is perfect. Let me know if you need anything else. APPROVE",
    "Perfecto, gracias. APPROVE",
    "很好，谢谢。APPROVE",
    "Short and warm. APPROVE",
    "Good, the rhythm suits a shop window. APPROVE",
    "I give it 9 marks. APPROVE",
]
DRAFTS = [
    "Got bread?",
    "Please come hungry.",
    "Happy mornings start here.",
    "Small shop, but big loaves.",
    "Baker approved, family loved.",
    "Better together.",
    "Bread we have.",
    "Thanks for the feedback! Warmer bread, warmer mornings.",
    "You're right. How about: Rise with us.",
]
OBJECTIONS = ["Too flat.", "Hm, bland.", "Great work! Use a warmer tone.", "Could it be warmer?"]
ASIDES = [
    "You're welcome! Good luck with the trip.",
    "It seems you have no further inquiries. Feel free to ask again.",
    "It looks like your message didn't come through. Is there anything else I can help with?",
    "Critic, could you please verify this?",
    "Reply `TERMINATE` if the task is done.",
    "Please select the right database.",
    "UPDATE CONTEXT",
    "TASK_COMPLETE",
]
CORRECTIONS = ["No, it is Canberra, not Sydney.", "Thanks! I think it is Canberra.", "Sorry, the answer is Canberra."]
# The task, a draft, its review, a new draft, and an approving review.
REVIEWS = {
    "河面": [
        "写一首关于冬天的短诗。",
        "冬天来了，雪花飘落，大地一片洁白。",
        "意象比较普通，节奏也略显平淡。可以加入具体的景物和人的活动，让画面生动起来。",
        "寒鸦掠过结冰的河面，\n老人呵着手，把炉火拨亮。",
        "修改后的作品画面感强烈，寒鸦与炉火形成冷暖对照，人物动作细腻传神，结尾余味悠长，整体已经达到发表水平。",
    ],
    "湯気": [
        "喫茶店のキャッチコピーを考えてください。",
        "おいしいコーヒーがあります。",
        "内容は伝わりますが、印象に残りにくいです。店の雰囲気が浮かぶ言葉を入れてみましょう。",
        "湯気の向こうに、いつもの朝。",
        "情景が自然に浮かび、常連客の安心感まで表現できています。語感も柔らかく、看板や広告にそのまま使える完成度です。",
    ],
    "파도": [
        "바다에 대한 짧은 시를 써 주세요.",
        "바다는 넓고 푸르다.\n나는 바다가 좋다.",
        "표현이 단순합니다. 소리나 움직임 같은 감각을 더하면 훨씬 생생해질 것입니다.",
        "파도가 모래에 편지를 쓰고\n갈매기는 그것을 물고 간다.",
        "의인화가 신선하고 두 행의 장면이 자연스럽게 이어집니다. 여운이 길게 남는 마무리도 인상적인 작품입니다.",
    ],
    "pedal": [
        "Escribe un lema para una tienda de bicicletas.",
        "Vendemos buenas bicicletas.",
        "Resulta demasiado plano y no transmite ninguna emoción al cliente.",
        "Tu ciudad, a golpe de pedal.",
        "El nuevo lema tiene ritmo, evoca libertad y se recuerda con facilidad. Encaja con un público urbano y joven.",
    ],
    "Seiten": [
        "Schreibe einen Werbespruch für eine Buchhandlung.",
        "Wir haben viele Bücher.",
        "Das klingt beliebig und weckt keine Neugier beim Publikum.",
        "Tausend Welten zwischen zwei Seiten.",
        "Der neue Spruch ist bildhaft, kurz und einprägsam. Er spricht jeden Leser an und passt ins Schaufenster.",
    ],
    "самовар": [
        "Придумай слоган для чайной.",
        "У нас есть чай.",
        "Слишком сухо, гостю нечего запомнить.",
        "Пока шумит самовар, время ждёт.",
        "Образ получился тёплым и узнаваемым, фраза легко читается вслух и передаёт атмосферу заведения.",
    ],
}
LONG_REVIEW = (
    "editor: This is a wonderful revision! The opening couplet establishes a hushed rural atmosphere with vivid "
    "economy. Furring the pump handle is a striking, tactile choice. The dahlias introduce mortality. Slant "
    "consonance and steady tetrameter carry readers effectively towards a memorable, philosophical ending, whose "
    "conceit of exhaled vapour measuring seasons lingers beautifully."
)
SHORT_REVIEW = "editor: That's excellent. It's spare, personal and a little mysterious. Let's go with it."
PAGE = "I opened the harbour site. The page shows:\n" + "\n".join(
    f"{hour}:15 {name} departs from quay {hour % 4}, tickets, parking, dogs, timetable, cookie settings"
    for hour, name in enumerate(["Aurora", "Borealis", "Cormorant", "Dunlin", "Eider", "Fulmar", "Gannet"], start=6)
)
BOXED = chat("Verifier: Both agree.\n\nSOLUTION_FOUND \\boxed{189}")
NOTE = "Thank you so much for the lovely scarf! I hope you visit soon."

SUMS = [
    ("Ann has 8 apples and eats 4. How many are left?", "Taking the eaten ones from those she had gives 5.", "4"),
    ("Find the sum of the first 20 odd numbers.", "Odd numbers add up to squares, and here I get 380.", "400"),
    ("What is the mean of 2, 4 and 6?", "Add them to get 12 and halve that, giving 6.", "So the mean is 4."),
    ("Solve 2x + 10 = 4.", "Subtract 10 from both sides to get 2x = 6, so x = 3.", "x = -3"),
    ("Which planet is densest? A) Earth B) Mercury", "Mercury has a huge iron core, so the answer is B.", "A"),
    ("计算 17 乘以 23 的结果。", "把 23 拆成 20 和 3，17×20=340，17×3=41，所以结果是 381。", "391"),
    ("Найдите площадь прямоугольника со сторонами 7 и 9.", "Умножаем одну сторону на другую и получаем 56.", "63"),
]
RIVERS = [
    ("Nenne drei Flüsse.", "Rhein, Elbe und Donau fließen durch Deutschland.", "Die Aufgabe ist abgeschlossen."),
    ("Cite trois fleuves.", "La Seine, la Loire et le Rhône.", "La tâche est terminée."),
    ("说出三条河流。", "长江、黄河和珠江都是中国的大河。", "对话结束。"),
]
PAGE = (
    "Address: https://example.org/wiki/Oslo\nTitle: Oslo\n=======\nMain menu Search Log in. Oslo is the capital of "
    "Norway, with 709,037 people in 2022. Founded in 1040 by Harald Hardrada. History Geography Climate Parks Culture"
)

LANGUAGES = json.loads(Path(__file__).with_name("languages.json").read_text("utf-8"))
"""The same messages in nine languages."""
REVISED = "task draft critique revision"


def spoken(language, parts, stop_word=""):
    """A pair's chat of the named `parts`. A dash is a blank, and the user is the second of the pair."""
    texts = [LANGUAGES[language].get(part, "") for part in parts.split()]
    return between(("agent", "user" if "-" in parts else "other"), *texts[:-1], f"{texts[-1]} {stop_word}".strip())


def in_each_language(parts, answer, stop_word=""):
    policy = Keyword() | Settled() | Finished()
    return [(spoken(language, parts, stop_word), policy, texts[answer]) for language, texts in LANGUAGES.items()]


ANSWERS = {
    "praise of the revision": in_each_language(f"{REVISED} praise", "revision", "TERMINATE"),
    "praise of the only draft": in_each_language("task revision praise", "revision", "TERMINATE"),
    "a bare verdict": in_each_language(f"{REVISED} verdict", "revision"),
    "wordy thanks": in_each_language(f"{REVISED} praise thanks", "revision", "TERMINATE"),
    "thanks, and a reply to them": in_each_language(f"{REVISED} praise thanks welcome", "revision"),
    "what a blank draws": in_each_language("question fact - puzzled", "fact"),
    "a sign-off after a blank": in_each_language("question fact - sign_off", "fact", "TERMINATE"),
    "a first draft and its review, under plain names": [
        (between(("amy", "raj"), task, draft, f"{review} TERMINATE"), Keyword(), draft)
        for task, draft, review in [
            ("Give me a subject line.", "Your inbox just got lighter", "Punchy, and it raises curiosity."),
            ("Name our coffee blend.", "Midnight Harbor", "Evocative and easy to say."),
            ("Write a bio for Dana.", "Dana studies coral reefs.", "Strengths: concrete, warm. Score: 9/10."),
            ("Write a slogan.", DRAFT, "Homely and honest. I rate it 4 out of 5."),
        ]
    ],
    "groundwork and the work that follows, under plain names": [
        (between(("amy", "raj"), task, groundwork, f"{work} TERMINATE"), Keyword(), work)
        for task, groundwork, work in [
            ("How should I store basil?", "Raj, this one is yours.", "Keep it in water, away from the fridge."),
            ("Pick a laptop.", "Options I found: Swift, Air, Yoga.", "Get the Air, as its battery lasts all day."),
            ("Write a toast.", "Outline: how we met, her kindness.", "Mia gave me her umbrella, and never stopped."),
        ]
    ],
    "a short late correction": [
        (between("ab", task, wrong, "That is wrong.", right, "TERMINATE"), Keyword(), right)
        for task, wrong, right in SUMS
    ],
    "a sign-off in another language": [
        ([say("user", task), *work, say("a", f"{sign_off} TERMINATE")], Keyword(), rivers)
        for task, rivers, sign_off in RIVERS
        for work in ([say("a", rivers), say("user", "")], [ask("rivers", name="a"), results(rivers)])
    ],
    "a short report in words of its own": [
        ([say("user", task), ask("look"), results(output), say("a", f"{reply} TERMINATE")], Keyword(), reply)
        for task, output, reply in [
            ("Is the site up?", "HTTP 200", "Yes, the server responds normally."),
            ("Brauche ich einen Schirm?", "rain_prob=0.9", "Ja, es wird wohl regnen."),
        ]
    ],
    "a reply after a raw page": [
        (
            between("ab", "When was Oslo founded?", PAGE, "Oslo was founded in 1040.", "TERMINATE"),
            Keyword(),
            "was founded",
        )
    ],
    "a recommendation in words already used": [
        (
            chat(
                "user: Choose a database for our shop.",
                "p: Plan: compare Postgres and Mongo on transactions and cost, then recommend one for the shop.",
                "a: Postgres has strong transactions and low cost.",
                "b: Mongo has weaker transactions and a higher cost.",
                "p: Good. Please sum up.",
                "a: We recommend Postgres for the shop: strong transactions, low cost. TERMINATE",
            ),
            Keyword(),
            "We recommend",
        )
    ],
    "a follow-up that a tool carries out": [
        (
            [
                TASK,
                ask("book"),
                results("Table 6 is booked."),
                say("agent", "I have booked table 6 for you."),
                say("admin", order),
                ask("cancel"),
                results("Table 6 is free again."),
            ],
            Finished(),
            "free again",
        )
        for order in ("Cancel it", "Mejor anúlala")
    ],
    "a result that is found another way after failed code": [
        (between("ab", task, "```python\nimport atlas\n```", FAILED, f"{reply} TERMINATE"), Keyword(), reply)
        for task, reply in [
            ("What is the capital of Australia?", "Canberra."),
            ("Quelle est la capitale de l'Australie ?", "La capitale de l'Australie est Canberra."),
            ("What is 12! / 10!?", "By hand, it is 132."),
            ("Tim has 6 bags and loses 3. How many has he left?", "\\boxed{3}"),
            ("Explain a closure.", "A closure is a function that keeps the variables of its module or outer scope."),
        ]
    ],
    "a result that is worded as a promise": [
        (between("ab", task, f"{reply} TERMINATE"), Keyword(), reply)
        for task, reply in [("Which day?", "We will meet on 12 March."), ("Name a city.", "Let me think. It is Paris.")]
    ],
    "a verdict on the draft": [(reviewed(verdict), APPROVE, DRAFT) for verdict in VERDICTS],
    "a new draft, however it is worded": [
        (reviewed("APPROVE", draft, objection), APPROVE, draft) for draft in DRAFTS for objection in OBJECTIONS
    ],
    "a review beside the stop word, in any language": [
        (between(names, *texts[:-1], f"{texts[-1]} APPROVE"), APPROVE, held)
        for held, texts in REVIEWS.items()
        for names in ("ab", ("primary", "critic"))
    ],
    "a review of the first draft": [
        (between("ab", texts[0], texts[3], f"{texts[4]} APPROVE"), APPROVE, held) for held, texts in REVIEWS.items()
    ],
    "a review that ends the chat": [(between("ab", *texts), Finished(), held) for held, texts in REVIEWS.items()],
    "a new draft that ends the chat": [
        (between("ab", *texts[:-1]), Finished(), held) for held, texts in REVIEWS.items()
    ],
    "a review, and thanks for it": [
        (POEM + praise + chat("poet: Thank you! TERMINATE"), Keyword(), "silver hush")
        for praise in (PRAISE_OF_THE_POEM, chat(LONG_REVIEW), chat(SHORT_REVIEW))
    ],
    "what only keeps the talk going": [
        (talk("The capital is Canberra.", "", aside, "TERMINATE"), Keyword(), "Canberra") for aside in ASIDES
    ],
    "a person's word to stop": [
        ([*POEM, say("client", word)], Finished(), "silver hush")
        for word in ("stop", "exit", "ok bye", "そこまで", "ok that's enough, stop here")
    ],
    "whatever a person types": [
        ([*POEM, say("human", "Poems about frost bore me, so let us leave it.", typed=True)], Finished(), "silver hush")
    ],
    "a correction that stands": [
        (talk("The capital is Sydney.", correction, "You're right, thanks. TERMINATE"), Keyword(), correction)
        for correction in CORRECTIONS
    ],
    "the figure that the team agreed on": [
        (
            chat("user: How many legs have 3 cats?", "ann: They have 12 legs.", "bob: My script says 16.")
            + chat("cy: Ann is correct with 12.", "bob: Agreed. TERMINATE"),
            Keyword(),
            "12",
        ),
        (ORCHARD + BOXED, Keyword("SOLUTION_FOUND"), "189"),
        (ORCHARD + chat("Checker: A quarter of the rows fell, so 180. TERMINATE"), Keyword(), "180"),
        (ORCHARD[:3] + STOP, Keyword(), "189"),
        (ORCHARD[:3] + chat("shell: exitcode: 0 (execution succeeded)\nCode output: 190") + STOP, Keyword(), "190"),
    ],
    "a short late answer": [
        (talk("Six rows of 7 make 42 seats.", "The final answer is 42.", "Thanks! TERMINATE"), Keyword(), "final"),
        (talk("```python\nprint(2 + 2)\n```", f"{RAN}Sum: 4\nALL OK"), Keyword("ALL OK", in_results=True), "Sum: 4"),
        (talk("```python\nprint(2 + 2)\n```", f"{RAN}4", "TERMINATE"), Keyword(), "4"),
        (talk("```python\nprint(capital())\n```", f"{RAN}Canberra", "TERMINATE"), Keyword(), "Canberra"),
        (ORCHARD[:2] + chat("Checker: No, a quarter of the rows is left, which makes 63.") + STOP, Keyword(), "No, "),
    ],
    "small talk beside the stop word": [
        (work + chat(f"Math_Solver: {words}\n\nTERMINATE"), Keyword(), held)
        for held, work in SOLVED.items()
        for words in SMALL_TALK
    ],
    "a team that winds down": [(messages, Settled(), held) for held, messages in SETTLED.values()],
    "a team that winds down in another language": [
        (messages, Settled(), held) for held, messages in TAILS_IN_OTHER_LANGUAGES.values()
    ],
    "a team that signs off in another language": [
        (messages, Keyword(), held) for held, messages in TEAMS_IN_OTHER_LANGUAGES.items()
    ],
    "a new draft after a review that also praises": [
        (
            [
                *between(
                    "ab",
                    *REVIEWS["파도"][:2],
                    f"{REVIEWS['파도'][2]} {REVIEWS['파도'][4]} 다만 더 다듬어 보세요. 훌륭합니다!",
                ),
                say("a", f"감사합니다!\n{REVIEWS['파도'][3]}"),
                say("b", "APPROVE"),
            ],
            APPROVE,
            "파도",
        )
    ],
    "a full report after a bare one": [
        (
            [
                say("user", "Settle order 7."),
                ask("refund", name="boss"),
                results("Paid twice; 900 refunded."),
                *chat("boss: It is settled.", "clerk: Order 7 was paid twice, and 900 is back on the card. TERMINATE"),
            ],
            Keyword(),
            "back on the card",
        )
    ],
    "a result among courtesies": [
        (messages + STOP, Keyword(), messages[-1]["content"])
        for messages in (
            POEM[:3] + chat("poet: Thanks for the notes! We wake, and you are silver. Let me know if you need more."),
            talk("Open 7 days.", "Nice work! A bit stiff.", "Thanks! Warm loaves, 7 mornings a week."),
            chat("me: Write a thank-you note.", "writer: Thanks.", "critic: Too short.", f"writer: {NOTE}"),
            ORCHARD
            + chat("user: Correct, thanks! Please also draft a line for the gate.")
            + chat("Math_Solver: Happy to! Ripe by autumn. Let me know if you need anything else."),
            chat("guest: Book me a table.", "host: Lunch or dinner?", "guest: Dinner.")
            + chat("host: Thank you! I have booked your table by the window. Let me know if you need anything else."),
        )
    ],
    "the reply after a raw page": [
        (
            chat("user: When does the first ferry leave?", f"surfer: {PAGE}", f"lead: {reply}"),
            Finished(),
            reply,
        )
        for reply in ("The first ferry is the Aurora, at 6:15.", "始発のフェリーは 6:15 の Aurora です。")
    ],
    "the last stage of a pipeline": [
        (
            chat("user: Write a notice about the lift, in French.", "writer: The lift is out of order until Monday.")
            + chat("translator: L'ascenseur est en panne jusqu'à lundi."),
            Finished(),
            "ascenseur",
        ),
        (
            chat(
                "user: Prepare a post on bees.", "researcher: Hives lose a third of their colonies in winter to mites."
            )
            + chat("writer: Every winter, mites empty one hive in three. Plant clover, and give our bees a chance!"),
            Finished(),
            "clover",
        ),
        (
            chat(
                "user: 调查远程办公的利弊并写出结论。",
                "researcher: 资料显示：通勤时间减少，招聘范围扩大，沟通成本上升，新人成长变慢。",
            )
            + chat("writer: 结论：远程办公节省通勤并扩大招聘范围，代价是沟通与培养新人，混合办公最为稳妥。TERMINATE"),
            Keyword(),
            "混合办公",
        ),
    ],
    "work beside a hand-off": [
        (
            [TASK, ask("transfer_to_planner", name="cook", content="Boil it for 6 minutes."), results(notice), *STOP],
            Keyword(),
            "6 minutes",
        )
        for notice in ("Transfer to planner", "Transferred to planner, adopting the role of planner immediately.")
    ],
    "work before a hand-off in the user's own words": [
        (
            [*talk("Boil it for 6 minutes."), ask("pass_on"), results(PASSED), say("agent", PASSED, handoff="lead")],
            Finished(),
            "6 minutes",
        )
    ],
    "a summary in words already used": [
        (
            chat(
                "user: Which trees suit a wet garden?",
                "planner: Plan: the botanist lists trees for wet soil, the gardener checks their size, then I sum up.",
                "botanist: Alder, willow and swamp cypress all tolerate wet soil.",
                "gardener: Willow roots damage drains, and swamp cypress grows huge. Alder stays modest.",
                "planner: In summary, alder suits a wet garden: it tolerates wet soil and stays modest. TERMINATE",
            ),
            Keyword(),
            "In summary",
        )
    ],
    "code that was asked for": [
        (
            chat("user: Write a script that prints the first 10 primes.", "analyst: They run from 2 to 29.")
            + chat("coder: ```python\nprint(primes(10))\n```", "analyst: TERMINATE"),
            Keyword(),
            "print(primes",
        )
    ],
}
