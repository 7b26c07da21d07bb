"""Where the search's candidates run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from granusense.errors import UserError


@contextmanager
def workers(jobs: int, cluster: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        # Candidates already fill the cores, and one BLAS thread rounds the same way however many there are.
        stack.enter_context(threadpool_limits(1))
        if cluster:
            try:
                from distributed import Client

                stack.enter_context(Client(cluster, timeout=10))
            except ImportError as error:
                raise UserError("a cluster needs Dask; install granusense with its extra, [dask]") from error
            except (OSError, ValueError) as error:
                raise UserError(f"no Dask scheduler answers at {cluster}; check the address") from error
        stack.enter_context(parallel_config("dask" if cluster else "threading", n_jobs=jobs))
        yield
