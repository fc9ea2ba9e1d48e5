from obagent_otel._cli import main

if __name__ == "__main__":
    main(prog_name="obagent")
