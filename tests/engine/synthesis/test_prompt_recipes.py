import json

import pytest

from soup_tui import engine
from soup_tui.engine.synthesis.prompt_recipes import find_recipe


@pytest.mark.parametrize(
    ("axes", "template"),
    [
        ({"topic": ["tides"], "task": ["quiz"]}, "{task} on {topic} {other}"),
        ({"form": ["quiz"], "subject": ["tides"]}, "{form} on {subject} {other}"),
    ],
)
def test_axes_fill_the_template_and_the_system_prompt_by_name(axes, template):
    recipe = find_recipe(json.dumps({"system": "Teach {topic}.", "template": template, "axes": axes}))
    [prompt] = recipe.prompts(1, 0)
    assert (prompt["system"], prompt["user"]) == ("Teach tides.", "quiz on tides {other}")


def test_magpie_asks_a_saved_providers_own_model(serve, tiny_tokenizer):
    server = serve(lambda _: "Why do the tides rise twice a day?")
    engine.providers("add", "teacher", **server.options())
    engine.gen_magpie(base=tiny_tokenizer, provider="teacher", output="out.jsonl", target=1)
    assert {asked.body["model"] for asked in server.asked} == {"teacher"}
