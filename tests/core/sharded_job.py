"""A program that the tests of sharding start: `python -m` this, a process's number, and a port.

It works alone and then sharded, and fails unless the answers agree. With `forever` it goes on.
"""

import sys

import jax
import numpy as np

import jisrc
from jisrc import recovery, tuning
from jisrc.estimators import ISRCClassifier, ISRCRegressor
from tests.reference import make_problem, make_table


def solve():
    return jisrc.solve(*make_problem(count=37), 50.0).codes


def job():
    table, (atoms, samples, mask) = make_table(), make_problem(count=37)
    classifier = ISRCClassifier(kernel="rbf", penalty="l2").fit(table.rows, table.labels)
    regressor = ISRCRegressor(n_steps=2, cv=2, p=1.0).fit(table.rows[:, 1:4], table.rows[:, 0])
    validation = tuning.Validation(atoms, samples, mask)
    learned = tuning.learn(validation, "completion", tau=30.0, iterations=2, schedule=2)
    swept = tuning.sweep(table.rows, table.labels, [0.2, 0.6], repeats=5, methods="NN")
    return {
        "solve": solve(),
        "omp": recovery.omp(atoms, samples, mask, n_nonzero_coefs=3).codes,
        "predict": classifier.predict_proba(table.holed[:31]),
        "regression": regressor.predict(table.truth[:31, 1:4]),
        "sweep": swept["accuracy"],
        "gradient": np.log(learned.history.parameters["tau"]),
    }


def main(process, port, forever=None):
    if int(port):
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            2,
            int(process),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=10,
            shutdown_timeout_seconds=10,
        )
    assert jax.device_count() > 1
    with jisrc.sharded():
        together = job()
    for name, alone in job().items() if int(process) else ():
        np.testing.assert_allclose(together[name], alone, atol=2e-3, err_msg=name)
    print("agreed", flush=True)
    with jisrc.sharded():
        while forever:
            solve()


if __name__ == "__main__":
    main(*sys.argv[1:])
