"""What all tables share. Times are seconds since 1970, which both databases store and compare alike."""

from sqlalchemy import BigInteger, Integer, MetaData

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

# SQLite numbers rows by itself only in a plain INTEGER column, which is 64 bits wide there.
Serial = BigInteger().with_variant(Integer, "sqlite")
