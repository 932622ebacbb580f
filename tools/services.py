"""`make services` and `make services-stop`. Data stays in .services between the two."""

import shlex
import sys
from pathlib import Path

from tools.servers import CannotStartError, Kafka, Postgres

FOLDER = Path(".services")


def main(action: str) -> None:
    kafka, postgres, env = Kafka(FOLDER / "kafka"), Postgres(FOLDER / "postgres"), FOLDER / "env"
    if action == "start" and env.exists() and kafka.running_pid() and postgres.is_running():
        print(f"Kafka and PostgreSQL are already running. Use them with: . {env}")
        return
    kafka.stop(cleanly=True)
    postgres.stop(cleanly=True)
    env.unlink(missing_ok=True)
    if action == "stop":
        print("Kafka and PostgreSQL are stopped.")
        return
    try:
        postgres.start()
        kafka.start()
    except CannotStartError as error:
        postgres.stop()
        sys.exit(f"error: {error}")
    settings = {"PLAYBUS_KAFKA": kafka.address, "PLAYBUS_DATABASE_URL": postgres.url()}
    env.touch(0o600)
    env.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()))
    print(f"Kafka and PostgreSQL are running on loopback. Use them with: . {env}")


if __name__ == "__main__":
    main(sys.argv[1])
