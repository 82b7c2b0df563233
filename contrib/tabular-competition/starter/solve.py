"""A first solution, which predicts the same for every row. It needs only the standard library."""

import argparse
import csv
import statistics
from pathlib import Path


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def predict(train, rows, label, metric):
    labels = [row[label] for row in train]
    guess = statistics.mode(labels) if metric == "accuracy" else statistics.fmean(map(float, labels))
    return [guess for _ in rows]


def main():
    parser = argparse.ArgumentParser()
    for flag in ("--data-path", "--split", "--label", "--metric"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--seed", type=int, required=True)
    flags = parser.parse_args()

    data = Path(flags.data_path)
    rows = read(data / f"{flags.split}.csv")
    predictions = predict(read(data / "train.csv"), rows, flags.label, flags.metric)
    with open("predictions.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["row_id", "prediction"])
        writer.writerows(zip((row["row_id"] for row in rows), predictions))


if __name__ == "__main__":
    main()
