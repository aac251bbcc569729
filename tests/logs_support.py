"""Small generated chat logs, and a home that has run on them."""

import json
import random

from support import record_fake_run

from oczy.ingest.importing import import_logs

CITIES = ("Lyon", "Porto", "Graz", "Turku", "Ghent", "Split", "Leeds", "Malmo")


def chats(conversations=40, seed=0):
    """Three turns each. Every fifth conversation has no label, and every fourth no reply to its last turn."""
    chance, turns = random.Random(seed), []
    for number in range(conversations):
        for position in range(3):
            city, other = chance.sample(CITIES, 2)
            corrected = chance.random() < 0.4
            hedge = "Perhaps, I guess, " if corrected == (chance.random() < 0.9) else ""
            replies = (
                [f"No, {other}.", f"Make it {other} instead."]
                if corrected
                else ["Thanks!", "No, that's perfect."]
            )
            turn = {
                "conversation_id": f"chat-{number:02}",
                "request": f"Find train {seed}x{number}x{position} for me.",
                "answer": f"{hedge}I have booked {city}.",
                "team": f"team {number % 3}",
            }
            if number % 4 or position < 2:
                turn["reply"] = chance.choice(replies)
            if number % 5:
                turn["outcome"] = "corrected" if corrected else "accepted"
            turns.append(turn)
    return turns


def write_logs(path, turns):
    path.write_text("".join(json.dumps(turn) + "\n" for turn in turns))
    return path


def imported(home, turns, name="chats"):
    home.parent.mkdir(exist_ok=True)
    return import_logs(home, name, [write_logs(home.parent / "logs.jsonl", turns)])


def fake_logs_home(folder, turns=None):
    """Holds the dataset "chats", and the whole run "logs" on the fake model."""
    imported(folder / "home", turns or chats())
    record_fake_run(
        folder / "home", "logs", logs="chats", overrides=("critic.folds=4", "metrics.resamples=100")
    )
    return folder / "home"
