"""`soup-tui jobs`: generations and pipelines that run detached."""

import msgspec

from soup_tui.cli.detached import add_action_and_name, add_json_flag, parse_action_and_name, print_json
from soup_tui.cli.parser import Parser
from soup_tui.cli.terminal import note, show
from soup_tui.display.document import Block
from soup_tui.display.jobs import job_line, show_job
from soup_tui.engine.command.jobs import DetachedJob, JobState, find_job, list_jobs


def parser() -> Parser:
    command = Parser("soup-tui jobs", "List detached jobs, or show, wait for, stop, resume or forget one.")
    add_action_and_name(command, ("show", "wait", "stop", "resume", "forget"), "job", "The job's name.")
    add_json_flag(command)
    return command


def main(arguments: list[str]) -> int:
    args = parse_action_and_name(parser(), arguments, "job")
    if args.action == "list":
        _list(as_json=args.json)
        return 0
    state = _act(find_job(args.name), args.action)
    if args.json:
        print_json(msgspec.to_builtins(state))
    elif args.action != "forget":
        show(show_job(state))
    return 1 if args.action == "wait" and state.phase == "failed" else 0


def _list(*, as_json: bool) -> None:
    states = {job.name: job.state() for job in list_jobs()}
    if not states:
        note("There are no jobs. The Tools screen or --detach starts one.")
    if as_json:
        print_json({"jobs": msgspec.to_builtins(states)})
    else:
        show([Block(job_line(name, state)) for name, state in states.items()])


def _act(job: DetachedJob, action: str) -> JobState:
    """Carry out the action, and return the state to report."""
    if action == "forget":
        state = job.state()
        job.forget()
        return state
    if action == "stop":
        job.stop()
    elif action == "resume":
        job.resume()
    return job.wait() if action in ("stop", "wait") else job.state()
