from soup_tui.cli.main import run

run()
