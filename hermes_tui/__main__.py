from hermes_tui.cli import main

main(prog_name="hermes-tui")
