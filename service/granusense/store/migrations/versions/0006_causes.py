"""The cause of each withheld prediction, and its subject."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("predictions", sa.Column("cause", sa.Text()))
    op.add_column("predictions", sa.Column("subject", sa.Text()))
    # A replay must know that the line withheld these, though their model did not.
    op.execute(
        "UPDATE predictions SET cause = 'sizes_cross' "
        "WHERE status = 'out_of_model' AND reason LIKE '%) would be above %'"
    )
