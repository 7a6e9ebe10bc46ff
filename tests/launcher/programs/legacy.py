"""A group, a queue, a nested chat, a tool on threads, and a forked and a spawned process."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

from team import ask, assistant, autogen, chat, user


def survey(topic: str) -> str:
    with ThreadPoolExecutor(3) as pool:
        return " ".join(pool.map(ask, [f"{topic} {number}" for number in range(3)]))


def work(task):
    print(chat(task), flush=True)


def main():
    os.chdir(os.sep)
    group = autogen.GroupChat([assistant("ann"), assistant("bob")], [], 4, speaker_selection_method="round_robin")
    print(user().initiate_chat(autogen.GroupChatManager(group, llm_config=False), message="group").chat_history)

    queue = [{"recipient": assistant(), "message": f"queue {number}", "max_turns": 1} for number in range(2)]
    print([result.summary for result in user().initiate_chats(queue)])

    outer = assistant()
    outer.register_nested_chats(
        [{"recipient": assistant("inner"), "max_turns": 2}], trigger=lambda sender: sender.name == "user"
    )
    print(user().initiate_chat(outer, message="nested", max_turns=1).summary)

    caller, executor = assistant(), user()
    autogen.register_function(survey, caller=caller, executor=executor, description="Ask around.")
    print(executor.initiate_chat(caller, message="Use survey.", max_turns=2).summary)
    # This one ends on a call that never gets its result.
    print(executor.initiate_chat(caller, message="Use survey.", max_turns=1).chat_history, flush=True)

    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=work, args=(method,))
        worker.start()
        worker.join()
        assert worker.exitcode == 0


if __name__ == "__main__":
    main()
