"""Measures how often `khabot eval`'s gate errs, against a seeded model of known flakiness."""

import argparse
import json
import subprocess

from driver import KHABOT, model_server, model_settings, new_home

CASES, REPEATS, USUAL = 5, 10, 0.1
# Each case's chance of a wrong answer.
SCENARIOS = {
    "No change": [USUAL] * CASES,
    "All cases fall from 90% to 70%": [0.3] * CASES,
    "All cases fall from 90% to 50%": [0.5] * CASES,
    "One case falls from 90% to 10%": [0.9] + [USUAL] * (CASES - 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    chances = sorted({chance for scenario in SCENARIOS.values() for chance in scenario})
    steps: list[object] = [
        {"when": f"Flaky {chance}!", "text": "right", "otherwise": "wrong", "flakiness": chance}
        for chance in chances
    ]
    with new_home() as (home, env), model_server(home.parent, steps) as (url, journal):
        (home / "settings.json").write_text(json.dumps(model_settings(url)))
        (home / "agents").mkdir()
        (home / "agents/default.md").write_text("---\ntools: []\n---\n")
        suite, baseline = home.parent / "suite", str(home.parent / "baseline.json")
        suite.mkdir()

        def closes(scenario: list[float], option: str) -> bool:
            for number, chance in enumerate(scenario):
                case = f"input: Flaky {chance}!\nrepeats: {REPEATS}\nchecks: [contains: right]"
                (suite / f"{number}.yaml").write_text(case)
            command = [KHABOT, "eval", str(suite), "--json", option, baseline]
            done = subprocess.run(command, env=env, cwd=suite, capture_output=True)
            assert json.loads(done.stdout)["variants"][0]["runs"] == CASES * REPEATS
            journal.unlink()
            return done.returncode != 0

        closed = dict.fromkeys(SCENARIOS, 0)
        for _ in range(trials):
            closes(SCENARIOS["No change"], "--save-baseline")
            for name, scenario in SCENARIOS.items():
                closed[name] += closes(scenario, "--baseline")
        for name, count in closed.items():
            print(f"{name:40} the gate closed in {count} of {trials}")


main()
