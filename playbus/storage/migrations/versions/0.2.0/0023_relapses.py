"""For each failure mode, how many of its runs failed although they were served one of its rules."""

import sqlalchemy as sa
from alembic import op

from playbus.storage.migrations.shapes import INTEGER

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    for name in ("relapses", "written_at_relapses"):
        op.add_column("playbus_modes", sa.Column(name, INTEGER, nullable=False, server_default="0"))
