if __name__ == "__main__":
    from obagent_cli.main import main

    main(prog_name="obagent")
