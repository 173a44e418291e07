from soup_tui import engine
from tests.support import sums, write


async def test_a_form_offers_the_saved_providers(use):
    engine.providers("add", "teacher", provider="vllm", model="[b]big", base_url="http://127.0.0.1:1")
    engine.providers("add", "grader", provider="ollama", model="small")
    async with use(write(sums(1))) as user:
        user.screen.action_operate("evolve")
        await user.settle()
        form = user.screen.form
        form.focus_field("provider")
        await user.settle()
        assert "picks a saved provider: teacher, grader" in user.text
        assert [str(label.content) for label in form.query(".-focused")] == ["provider"]
        await user.press("right")
        assert (form.values["provider"], form.values["model"]) == ("teacher", "")
        assert form.fields["model"].placeholder == "[b]big"
        assert "teacher is vllm · [b]big" in user.text
        await user.press("right", "right")
        assert (form.values["provider"], form.fields["model"].placeholder) == ("", "")
        await user.press("g")
        await user.press("right")
        assert form.values["provider"] == "grader"
