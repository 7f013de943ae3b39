"""`analyze` on random linear networks: its error beside least squares, its bands, probabilities and false links."""

import sys

import numpy as np

import jaxresp as jxr

HORIZON = 8
FIRST_UNSEEN = 1000  # seeds below this were used in development


def network(seed, size, causes, rows, strengths):
    """A stable matrix with this many causes for each variable, and its record."""
    generator = np.random.default_rng(seed)
    while True:
        matrix = np.zeros((size, size))
        for row in matrix:
            row[generator.choice(size, causes, replace=False)] = generator.choice([-1, 1], causes)
        matrix *= generator.uniform(*strengths, matrix.shape)
        np.fill_diagonal(matrix, generator.uniform(0.3, 0.75, size))
        if np.abs(np.linalg.eigvals(matrix)).max() < 0.93:
            break
    record = generator.normal(size=(rows + 200, size))
    for row in range(1, len(record)):
        record[row] += matrix @ record[row - 1]
    return matrix, record[200:]


def between(matrix):
    """`[lag - 1, pair]`: the response of each variable to each other one."""
    others = ~np.eye(len(matrix), dtype=bool)
    return np.array([np.linalg.matrix_power(matrix, lag)[others] for lag in range(1, HORIZON + 1)])


def responses(records):
    for name, causes, strengths in [("sparse", 2, (0.15, 0.4)), ("dense", 30, (0.0, 0.1))]:
        results = []
        for seed in range(FIRST_UNSEEN, FIRST_UNSEEN + records):
            matrix, record = network(seed, 30, causes, 500, strengths)
            response, truth, others = (
                jxr.analyze(record, horizon=HORIZON).response,
                between(matrix),
                ~np.eye(30, dtype=bool),
            )
            plain = between(np.linalg.lstsq(record[:-1], record[1:])[0].T)
            low, high = (bound[1:, others] for bound in response.interval())
            covered = (low <= truth) & (truth <= high)
            ratio = np.linalg.norm(response.value[1:, others] - truth) / np.linalg.norm(plain - truth)
            results.append((ratio, covered.mean(), covered[np.abs(truth) > 0.05].mean()))
        ratio, covered, large = np.mean(results, axis=0)
        print(f"{name}: {ratio:.2f} of least squares' error; bands cover {covered:.1%}, and {large:.1%} above 0.05")


def probabilities(records):
    stated, true = [], []
    for seed in range(FIRST_UNSEEN, FIRST_UNSEEN + 10 * records):
        size, causes, rows = (5, 10, 20)[seed % 3], 1 + seed % 2, (100, 200, 400, 800, 150)[seed % 5]
        matrix, record = network(seed, size, causes + 1, rows, (0.05, 0.35))
        others = ~np.eye(size, dtype=bool)
        stated.extend(jxr.discover(record).probability[others])
        true.extend(matrix[others] != 0)
    stated, true = np.array(stated), np.array(true)
    for fifth in range(5):
        own = np.minimum(stated * 5, 4).astype(int) == fifth
        print(f"probability near {stated[own].mean():.2f}: {true[own].mean():.2f} of {own.sum():,} pairs are links")


def false_links(records):
    for size in (50, 100):
        results = []
        for seed in range(FIRST_UNSEEN, FIRST_UNSEEN + records):
            matrix, record = network(seed, size, 1, 2000, (0.15, 0.4))
            linked, true = (each[~np.eye(size, dtype=bool)] for each in (jxr.discover(record).linked, matrix != 0))
            results.append(((linked & ~true).sum() / max(linked.sum(), 1), linked[true].mean()))
        print("{} variables: {:.1%} of links are false, and {:.1%} are found".format(size, *np.mean(results, axis=0)))


def main(records=10):
    for study in (responses, probabilities, false_links):
        study(records)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
