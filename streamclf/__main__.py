from streamclf.cli import main

main(prog_name="streamclf")
