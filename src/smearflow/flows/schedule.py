"""The process in which `smearflow serve` runs ingestion on its schedule."""

import json
import sys

from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from smearflow.flows.analyze import ingest

if __name__ == "__main__":
    ingest.serve(
        name="inbox",
        schedule=Cron(sys.argv[1], timezone=get_localzone_name()),
        parameters=json.loads(sys.argv[2]),
        limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
