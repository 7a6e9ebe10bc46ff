"""Model-written group chats in the long-winded manner of real ones. Each line is `speaker: text`."""

from tests.policies.helpers import say


def chat(*lines):
    return [say(*line.split(": ", 1)) for line in lines]


ORCHARD = chat(
    "user: An orchard has 14 rows of 18 trees. A storm fells a quarter of them. How many trees are left?",
    "Math_Solver: To solve this, let's break it down step by step.\n\n1. **Total trees**: \\(14 \\times 18 = 252\\).\n"
    "2. **Felled**: a quarter of 252 is 63, but we need the ones that are still standing.\n3. **Left**: 252 - 63 = 189."
    "\n\nTherefore, \\(\\boxed{189}\\) trees are left. Code_Runner, could you please verify this with a script?",
    "Code_Runner: Let's compute it.\n```python\ntotal = 14 * 18\nprint(total - total // 4)\n```",
    "shell: exitcode: 0 (execution succeeded)\nCode output: 189\n",
    "Checker: Both the step-by-step reasoning and the script arrive at the same result, and I found no discrepancies "
    "between them. After the storm the orchard has **189 trees** left.",
)
SAVINGS = chat(
    "chat_manager: Solver, Coder and Verifier work on this. Problem: Mia earns $12 an hour "
    "and works 35 hours a week. She saves a fifth of her pay. How much does she save in 4 "
    "weeks?",
    "Solver: Let's solve the problem step by step.\n\n### Step 1: Weekly pay\n\\[ 12 \\times 35 = "
    "420 \\]\n### Step 2: Weekly savings\n\\[ \\frac{420}{5} = 84 \\]\n### Step 3: Four weeks\n\\[ 84 "
    "\\times 4 = 336 \\]\nThus, Mia saves \\(\\boxed{336}\\) dollars.",
    "Coder: I will write a short program.\n```python\npay = 12*35\nprint(pay/5*4)\n```\nThe output"
    " of this code will be 336.0, which matches the solution from Solver.",
)
POEM = chat(
    "client: Write a four-line poem about the first frost.",
    "poet: The grass is white.\nThe air is cold.\nIt came at night.\nThe year is old.",
    "editor: Thank you for the draft. It is a tidy start, but the images are too plain. Could you make them concrete?",
    "poet: Thanks for the feedback! Here is a revised version:\n\nA silver hush on every blade,\nthe pump handle "
    "furred with rime;\nthe dahlias blacken where they swayed,\nand breath keeps visible time.",
)
PRAISE_OF_THE_POEM = chat(
    "editor: This is a wonderful revision! The imagery is vivid and precise, and the closing line beautifully captures "
    "the passing of the season. The rhythm flows naturally from start to finish. I have no further changes to suggest.",
    "poet: Thank you so much for your kind words and thoughtful guidance! I'm thrilled that the new imagery resonated "
    "with you. Your notes pushed me to look more closely at small things. If you'd like any other poems, just let me "
    "know!",
    "editor: You're very welcome! It was a pleasure to watch the piece grow. You took the comments to heart and turned "
    "them into something memorable. Keep up the great work, and don't hesitate to share future writing.",
    "poet: I truly appreciate the encouragement. Working with you has been inspiring, and I look forward to our next "
    "collaboration. Have a wonderful day!",
)

SETTLED = {
    "each reply restates the figure": (
        "189",
        ORCHARD
        + chat(
            "Math_Solver: Thank you, Checker, for confirming the solution! I'm glad that the manual calculation and "
            "the code agree. To summarize, of the 252 trees 63 were felled, which leaves \\(\\boxed{189}\\). If there "
            "are any more problems you'd like to go through, feel free to share them!",
            "Code_Runner: Great teamwork, everyone! It's always reassuring when independent methods converge on one "
            "answer. The final answer is indeed **189 trees**. Should you have any other questions, I'm here to help.",
            "Checker: Absolutely! The collaboration between analytical reasoning and computation gives us confidence. "
            "The orchard will have 189 trees standing. Well done, team! Let's keep up the good work.",
        ),
    ),
    "they wait for the next problem": (
        "189",
        ORCHARD
        + chat(
            "Math_Solver: It looks like we are all in agreement. Is there anything else you would like to explore?",
            "Code_Runner: I concur with both of you. Since the problem has been solved, there is no need for further "
            "code. Please provide the next problem whenever you are ready, and I will be happy to assist.",
            "Checker: The answer has been verified and no further action is required.\n\nSUGGESTED NEXT SPEAKER: None",
        ),
    ),
    "they reflect on the method": (
        "189",
        ORCHARD
        + chat(
            "Math_Solver: I agree with the verification. This exercise highlights how important it is to read a word "
            "problem carefully and to split it into smaller parts. Each of us contributed a different perspective, "
            "which not only caught possible slips but also made the explanation easier to follow. Thanks, all!",
            "Code_Runner: Indeed, Math_Solver! Writing the script was straightforward thanks to your breakdown. "
            "Programming offers a handy way to double-check arithmetic, especially as quantities grow. I'm glad we "
            "reached a consensus on 189.",
            "Checker: Well said, both of you. Cross-checking with multiple approaches is a good practice that helps "
            "avoid errors. We can consider this problem closed. I'll be here if anything new comes up.",
        ),
    ),
    "the code never ran, and the team states what it gives": (
        "42",
        chat(
            "user: A club of 7 people each bring 6 buns. How many buns are there?",
            "Code_Runner: ```python\nprint(7 * 6)\n```\nRunning this prints the number of buns.",
            "Math_Solver: Each of the 7 people brings 6 buns, so there are 7 x 6 = 42 buns.",
            "Checker: The code and the reasoning agree: there are 42 buns.",
            "Code_Runner: Thank you for the confirmation, Checker! The total of 42 buns is correct.",
            "Math_Solver: Great job, everyone! We have successfully determined that there are 42 buns.",
        ),
    ),
    "a disagreement was resolved first": (
        "11",
        chat(
            "user: How many posts does a straight 20 m fence need, with one every 2 m?",
            "solver: Dividing the length by the spacing gives 10 posts.",
            "verifier: There seems to be a mistake here: a fence needs a post at both ends, so it should be 11 posts.",
            "solver: You're absolutely right, and I apologize for the oversight. Counting both ends gives 11 posts.",
            "verifier: No problem at all! The corrected answer of 11 posts is accurate.",
            "solver: Thank you for catching that error, and for your patience. I'm glad we got there together.",
            "verifier: You're welcome! Mistakes happen, and that's why we check each other. Great work.",
            "solver: Thanks again! Feel free to send more my way.",
        ),
    ),
    "a poem": ("silver hush", POEM + PRAISE_OF_THE_POEM),
    "the result is a name": (
        "Lisbon",
        chat(
            "user: Which of Lisbon, Madrid and Paris lies furthest west?",
            "geographer: Of the three, Lisbon lies furthest west, since it sits on the Atlantic coast of Portugal.",
            "reviewer: I have compared the cities on a map and can confirm that the geographer's answer is accurate. "
            "Lisbon is the westernmost. Nicely explained!",
            "geographer: Thank you, reviewer! I appreciate you taking the time to double-check. To restate our "
            "conclusion: Lisbon is the furthest west of the three.",
            "reviewer: You're welcome! The task is now complete. If you need help with anything else, let me know.",
        ),
    ),
    "the result is that there is none": (
        "cannot be determined",
        chat(
            "user: Tom buys some pears at 2 dollars each. What does he pay?",
            "solver: The problem does not say how many pears Tom buys, so the total cannot be determined.",
            "verifier: The solver is correct. Without the quantity, the total cannot be determined from this data.",
            "solver: Thank you for confirming! If more details become available, I'll be glad to take another look.",
            "verifier: You're welcome. We are in agreement. Great work spotting that.",
        ),
    ),
    "a proxy's blanks draw good wishes": (
        "Soak",
        chat(
            "proxy: How do I get dried paint off a brush?",
            "assistant: Soak the bristles in hot vinegar, then comb them out and rinse with soapy water.",
            "proxy: ",
            "assistant: It seems that your message was empty. How can I assist you further?",
            "proxy: ",
            "assistant: If you have any other questions about cleaning tools, feel free to ask!",
            "proxy: ",
            "assistant: I'm here whenever you need me. Have a great day!",
        ),
    ),
    "the solutions match": (
        "336",
        SAVINGS
        + chat(
            "Verifier: Both the Solver and the Coder have provided their solutions, and they match. "
            "The total amount Mia saves in 4 weeks is $336.\n\nSOLUTION_FOUND \\boxed{336}",
            "Solver: Great! It seems we have reached a consensus on the solution. Mia saves **$336** "
            "in four weeks. If you have any more questions or need further assistance, feel free to "
            "ask!",
            "Coder: I'm glad we reached the same conclusion! If there are any further problems or "
            "calculations you'd like assistance with, just let me know. Happy to help!",
        ),
    ),
    "they summarise the figures": (
        "336",
        SAVINGS
        + chat(
            "Verifier: The calculations are accurate.",
            "Solver: Thank you for verifying, Verifier. To summarize our findings:\n\n- Weekly pay: "
            "$420\n- Weekly savings: $84\n- Savings over 4 weeks: $336\n\nThe final answer is "
            "\\(\\boxed{336}\\).",
            "Coder: Exactly! The Python code confirms the manual calculation. It's great to see both "
            "methods yielding the same result.\n\nFinal answer: **$336**",
            "Verifier: Well done, everyone!",
        ),
    ),
    "they offer other scenarios": (
        "336",
        SAVINGS
        + chat(
            "Verifier: I have reviewed both solutions, and they are consistent with each other. Each "
            "correctly computes the weekly income, takes one fifth, and scales it to the four-week "
            "period.",
            "Coder: Thank you, Verifier! Since we all agree, we can confidently state that Mia will "
            "save $336 over the course of 4 weeks. Should there be any additional scenarios, such as "
            "overtime or taxes, I would be happy to run those as well.",
            "Solver: Absolutely! Mia needs to set aside $84 each week, so she should have $336 by the"
            " end. It was a pleasure collaborating with you both. Let's tackle the next challenge "
            "whenever it arises!",
        ),
    ),
    "they await instructions": (
        "336",
        SAVINGS
        + chat(
            "Verifier: Correct.",
            "Solver: It appears that the conversation has concluded with the correct answer being "
            "identified. The amount saved is $336. There's nothing more to add from my side.",
            "Coder: Acknowledged. The solution is verified and complete. Awaiting further instructions.",
            "Verifier: Understood. The task has been completed successfully. No further input is needed at this time.",
        ),
    ),
    "one cannot run code": (
        "336",
        SAVINGS
        + chat(
            "Verifier: Yes, that is right: $336.",
            "Coder: Thanks! As an AI, I can't execute code directly here, but the logic is sound and gives 336.",
            "Solver: Agreed, 336 is the correct answer. Nice work!",
            "Verifier: Great collaboration, everyone. The answer stands at 336.",
            "Coder: Indeed. Thank you both for the discussion!",
        ),
    ),
    "they draw a moral": (
        "336",
        SAVINGS
        + chat(
            "Verifier: Confirmed, $336.",
            "Solver: I appreciate the confirmation. Budgeting questions like this one show how small "
            "regular amounts accumulate. Thank you, team!",
            "Coder: Well put! Consistent saving really does add up. Mia ends the month with $336. Glad to have helped.",
            "Verifier: Great job, all. Our answer of $336 is final.",
            "Solver: Thanks again, everyone!",
        ),
    ),
    "they repeat the final answer": (
        "336",
        SAVINGS
        + chat(
            "Verifier: The final answer is \\boxed{336}.",
            "Solver: The final answer is indeed \\boxed{336}. Thank you!",
            "Coder: Yes, the final answer is \\boxed{336}.",
            "Verifier: Yes, Mia saves $336 in total. Great!",
            "Solver: That's right, $336.",
        ),
    ),
    "an email full of courtesies": (
        "Subject",
        chat(
            "manager: Draft an email telling staff that the office closes early on Friday.",
            "writer: Subject: Early closing on Friday\n\nDear all,\n\nThe office will close at noon on "
            "Friday. Please take your laptops home. Thank you for your understanding!\n\nBest regards,\n"
            "Facilities",
            "reviewer: The email is clear, polite and to the point. It covers the key information and"
            " the tone is appropriate for all staff. I think it is ready to send.",
            "writer: Thank you for the review! I'm pleased it hits the right note. Let me know if you"
            " would like a shorter variant for chat.",
            "reviewer: You're welcome! No changes are needed. Excellent work, as always.",
            "manager: Thanks, both.",
        ),
    ),
    "a result worded as a proposal": (
        "Trip",
        chat(
            "user: Suggest a title for my travel blog.",
            'ideas: How about "The Long Way Trip"? It is short and hints at slow travel.',
            "critic: I love it! It's catchy, memorable and fits the theme perfectly.",
            "ideas: Thank you! I'm so glad you like it. Best of luck with the blog!",
            "critic: Thanks, and great job again. I'm sure readers will enjoy it.",
            "ideas: That means a lot. Happy writing!",
            "critic: Cheers!",
        ),
    ),
    "the result is a letter": (
        "B",
        chat(
            "teacher: Which gas do plants take in? A) oxygen B) carbon dioxide C) helium",
            "pupil: The answer is B.",
            "marker: That's correct, well done.",
            "pupil: Thank you!",
            "marker: You're welcome, keep it up.",
        ),
    ),
    "code that prints nothing": (
        "def ",
        chat(
            "user: Write a Python function that reverses a string.",
            "coder: ```python\ndef rev(s):\n    return s[::-1]\nprint(rev('ab'))\n```",
            "exec: exitcode: 0 (execution succeeded)\nCode output: \n",
            "reviewer: The code ran without errors and the implementation is correct. Slicing is the idiomatic way.",
            "coder: Thanks for the review!",
            "reviewer: You're welcome. Great job.",
            "coder: Glad to help.",
        ),
    ),
}
"""Each with a text that the answer holds."""

THANKS = chat(
    "Math_Solver: Thank you all, it has been a pleasure working with this team!",
    "Code_Runner: Likewise! Great job, everyone. The approach is correct.",
    "Math_Solver: I appreciate it. Feel free to reach out any time.",
    "Code_Runner: Thanks again, and have a great day!",
)

UNSETTLED = {
    "an objection that others talk over": ORCHARD
    + chat("user: Thanks, all. However, the storm only hit the northern rows, which nobody has taken into account.")
    + THANKS,
    "a second task that nobody takes up": ORCHARD
    + chat("user: Great, thank you! Please also work out the cost of replanting them.")
    + THANKS,
    "a promise that is not kept": ORCHARD
    + chat("Checker: Well done. I will now write the report for the insurer and post it here.")
    + THANKS,
    "code that never runs": ORCHARD[:1] + ORCHARD[2:3] + THANKS,
    "code that failed": ORCHARD[:1]
    + ORCHARD[2:3]
    + chat("shell: exitcode: 1 (execution failed)\nCode output: NameError")
    + THANKS,
    "a plan that is only admired": chat(
        "user: Find out which supplier was late most often last year.",
        "planner: Here is my plan:\n1. Export the deliveries.\n2. Group them by supplier.\n3. Rank the 5 worst.",
        "critic: This is an excellent and well-structured approach. Every step is correct and I approve.",
    )
    + THANKS,
    "a refusal": chat(
        "user: What was the closing price of our shares on Friday?",
        "analyst: I'm sorry, but I don't have access to live market data. A finance website will list it.",
    )
    + THANKS,
    "a call written as text": chat(
        "user: What is the weather in Oslo?", 'analyst: {"name": "weather", "arguments": {"city": "Oslo"}}'
    )
    + THANKS,
    "an author who defends the work": POEM[:3]
    + chat(
        "poet: Thank you for reading it so closely. I believe the poem is finished as it is.",
        "client: Thank you both for your efforts.",
        "poet: You're welcome, it was a pleasure!",
        "client: Much appreciated.",
        "poet: Glad to help any time.",
    ),
    "a polite brainstorm": chat(
        "host: Think of ways to bring more people to the library.",
        "ann: Great question! A weekly repair cafe would draw neighbours who never borrow books.",
        "bob: Excellent idea, Ann, I agree. Late opening during exams might attract students.",
        "ann: I love that, Bob. Absolutely right. Lending tools and cake tins works in other towns.",
        "bob: Great, I agree. Story hours in Polish and Urdu would reach young families.",
        "ann: Exactly! Thanks, Bob. A seed exchange fits the spring.",
        "bob: Perfect, agreed. Chess evenings suit pensioners.",
    ),
    "a polite debate in Chinese": chat(
        "host: 讨论一下是否应该实行四天工作制",
        "甲: 我同意实行，员工休息充分效率更高。",
        "乙: 谢谢你的观点，我也同意效率重要，服务行业排班会很困难。",
        "甲: 说得很好，轮班制度可以解决排班问题。",
        "乙: 感谢补充，小企业的人力成本会明显上升。",
        "甲: 没错，政府补贴能够缓解小企业压力。",
        "乙: 很好，财政负担也需要评估。",
    ),
    "working, step by step": chat(
        "user: What is the midpoint of (1, 2) and (19, 4)?",
        "assistant: The midpoint is the mean of each coordinate.",
        "user: ",
        "assistant: We need to add the coordinates of (1, 2) and (19, 4). The formula is (x1 + x2) / 2.",
        "user: ",
        "assistant: Now let's plug in the points. M = ((1 + 19) / 2, (2 + 4) / 2)",
        "user: ",
    ),
    "chapters, each approved": chat(
        "client: Tell a story in parts.",
        "writer: Mara found a brass key under the pier.",
        "editor: Approved. Great work!",
        "writer: Thank you! She tried it in the lighthouse door, and the lamp lit itself.",
        "editor: Lovely, approved.",
        "writer: Thanks so much! Far out at sea a ship that had sunk long ago turned towards the beam.",
        "editor: Wonderful. Approved.",
    ),
}

WEEKDAY = chat(
    "user: A parcel is sent on Monday and takes three days. When does it arrive?",
    "Math_Solver: Counting on from Monday, it arrives on Thursday.",
    "Code_Runner: I make it Thursday as well, so that is correct.",
)
SHARES = chat(
    "user: 25 apples are shared among 5 children. How many does each get?",
    "Math_Solver: We divide the apples by the children, so each gets 5.",
    "Code_Runner: ```python\nprint(25 // 5)\n```\nThe output will be 5.",
    "Checker: Both are correct.",
)
SOLVED = {"189": ORCHARD + chat("user: That is correct."), "Thursday": WEEKDAY, "5": SHARES}

SMALL_TALK = [
    "Absolutely, a productive session. If there are no more problems, we can conclude. Have a great day, everyone!",
    "I appreciate the acknowledgment! Teamwork makes the dream work. You know where to find me. Take care!",
    "My pleasure! Accuracy is our top priority, and I'm happy we achieved it. Let's stay sharp for what comes next.",
    "Acknowledged. The task is complete. I will stand by for any further instructions.",
    "Wonderful! I'm glad we could work through this together. We wish you all the best with your studies.",
    "Thank you, I concur. Our independent approaches corroborate each other. What would you like to work on next?",
    "Thanks, both. I have no objections. I'll step back until a new problem is posted.",
    "As an AI I don't have feelings, but I'm glad it was helpful. Thank you. Feel free to ask again.",
]

TAILS_IN_OTHER_LANGUAGES = {
    "Chinese, after code": (
        "第20项是6765",
        chat(
            "user_proxy: 请计算斐波那契数列的第20项。",
            "assistant: ```python\nprint(fibonacci(20))\n```",
            "user_proxy: exitcode: 0 (execution succeeded)\nCode output: 6765",
            "assistant: 代码执行成功，斐波那契数列的第20项是6765。",
            "user_proxy: ",
            "assistant: 看起来您没有提供新的内容。如果您还有需要帮助的地方，请告诉我。",
            "user_proxy: ",
            "assistant: 好的，如果没有别的事情，我们的对话到此结束。",
            "user_proxy: ",
            "assistant: 祝您生活愉快！",
        ),
    ),
    "Portuguese": (
        "energia solar converte",
        chat(
            "admin: Escreva um parágrafo sobre energia solar.",
            "escritor: A energia solar converte a luz do sol em eletricidade, "
            "reduzindo emissões e custos a longo prazo.",
            "revisor: O texto está claro, bem estruturado e cobre os pontos principais. Não tenho sugestões.",
            "escritor: Muito obrigado pelo retorno! Fico feliz que tenha gostado.",
            "revisor: De nada! Estou à disposição para outras revisões.",
            "escritor: Agradeço novamente. Até a próxima!",
            "revisor: Até mais! Bom trabalho.",
            "escritor: Tchau!",
        ),
    ),
    "Japanese": (
        "清水寺",
        chat(
            "user: 京都の観光プランを作ってください。",
            "planner: 午前は清水寺と二年坂を散策し、昼は祇園で湯豆腐、午後は伏"
            "見稲荷大社、夜は先斗町で夕食を楽しむ日程です。",
            "user: ",
            "planner: メッセージが空のようです。何かご要望はございますか？",
            "user: ",
            "planner: ご不明な点がございましたら、お申し付けください。",
            "user: ",
            "planner: 良い旅をお楽しみください。",
        ),
    ),
    "German": (
        "Kältemittel",
        chat(
            "user: Wie funktioniert eine Wärmepumpe?",
            "experte: Sie entzieht der Umgebung Wärme, verdichtet ein "
            "Kältemittel und gibt die Wärme an die Heizung ab.",
            "prüfer: Die Erklärung ist korrekt und verständlich.",
            "experte: Vielen Dank für die Rückmeldung! Wenn Sie weitere Fragen haben, helfe ich gern.",
            "prüfer: Gern geschehen. Ich habe keine weiteren Anmerkungen.",
            "experte: Wunderbar, dann wünsche ich einen schönen Tag!",
            "prüfer: Ebenso, auf Wiedersehen!",
        ),
    ),
    "French": (
        "Ottawa",
        chat(
            "user: Quelle est la capitale du Canada ?",
            "assistant: La capitale du Canada est Ottawa.",
            "user: ",
            "assistant: Avez-vous d'autres questions ?",
            "user: ",
            "assistant: Je reste disponible si besoin.",
            "user: ",
            "assistant: Très bien, je vous souhaite une excellente journée.",
        ),
    ),
    "Chinese": (
        "一杯醇香",
        chat(
            "user: 写一句咖啡店的广告语",
            "文案: 一杯醇香，唤醒整座城市的清晨。",
            "经理: 这句广告语很有画面感，我觉得可以直接使用。",
            "文案: 非常感谢您的认可！如有其他需求请告诉我。",
            "经理: 目前没有其他需求了，合作很顺利。",
            "文案: 期待下次合作！",
            "经理: 好的，下次见。",
            "文案: 再见！",
        ),
    ),
}
TEAMS_IN_OTHER_LANGUAGES = {
    "感谢建议": chat(
        "user: 写一篇关于远程办公的短文",
        "writer: 远程办公让员工省去通勤时间，也让企业能够跨地域招聘人才。",
        "editor: 文章过于简略，建议补充远程办公的挑战，例如沟通效率和团队归属感。",
        "writer: 感谢建议，修改如下：远程办公省去通勤，也便于跨地域招聘。然而沟通效率下降，企业需要定期线下交流。",
        "editor: 修改后的文章结构完整，论述全面，既讲了优点也分析了挑战，可以发布。TERMINATE",
    ),
    "分析报告": chat(
        "user: 分析一下新能源汽车市场",
        "planner: 计划：1. researcher 收集销量数据 2. analyst 撰写分析报告",
        "researcher: 2023年销量949万辆，同比增长37.9%，渗透率31.6%，比亚迪份额35%。",
        "analyst: 分析报告：新能源汽车市场高速增长，2023年销量949万辆，渗透率达31."
        "6%。头部集中度高，价格战加剧，出口成为新的增长点。",
        "planner: 所有任务均已完成，感谢各位的配合。TERMINATE",
    ),
    "Тихая гавань": chat(
        "user: Придумай название для кофейни",
        "planner: Пусть копирайтер предложит три варианта названия.",
        "copywriter: «Утро в чашке», «Зерно и пар», «Тихая гавань».",
        "planner: Отличные варианты, задача выполнена. TERMINATE",
    ),
    "최종 일정": chat(
        "user: 파리 여행 계획을 세워줘",
        "planner: 첫째 날 에펠탑과 센강, 둘째 날 루브르 박물관을 방문합니다.",
        "summary: 최종 일정: 첫째 날 에펠탑과 센강 유람선, 둘째 날 루브르 박물관과 "
        "몽마르트르. 지하철 패스를 이용하면 편리합니다. TERMINATE",
    ),
}
