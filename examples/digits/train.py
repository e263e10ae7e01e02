"""Trains a two-layer network on scikit-learn's 8x8 digits. Under mpirun, the ranks share each batch."""

import argparse
import json
import os
import socket
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

BATCH = 64
HIDDEN = 64


def communicator():
    """MPI's world under a launcher. One process alone needs no MPI."""
    if not {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"} & set(os.environ):
        return None
    from mpi4py import MPI

    return MPI.COMM_WORLD


def forward(weights, images):
    hidden = np.maximum(images @ weights["w1"] + weights["b1"], 0)
    logits = hidden @ weights["w2"] + weights["b2"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def gradients(weights, images, labels):
    """Summed over the images, so that adding up the ranks' gives the whole batch's."""
    hidden, error = forward(weights, images)
    error[np.arange(len(labels)), labels] -= 1
    back = (error @ weights["w2"].T) * (hidden > 0)
    return {"w1": images.T @ back, "b1": back.sum(axis=0), "w2": hidden.T @ error, "b2": error.sum(axis=0)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.2)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    world = communicator()
    rank, ranks = (world.rank, world.size) if world else (0, 1)
    node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES") or "none"
    print(f"rank {rank} of {ranks} on {node}, GPUs: {gpus}", flush=True)

    images, labels = load_digits(return_X_y=True)
    images, test_images, labels, test_labels = train_test_split(images / 16, labels, random_state=0)
    random = np.random.default_rng(args.seed)  # Every rank draws the same weights and the same order.
    weights = {
        "w1": random.normal(0, (2 / 64) ** 0.5, (64, HIDDEN)),
        "b1": np.zeros(HIDDEN),
        "w2": random.normal(0, (2 / HIDDEN) ** 0.5, (HIDDEN, 10)),
        "b2": np.zeros(10),
    }

    accuracy = 0.0
    for epoch in range(1, args.epochs + 1):
        for batch in np.array_split(random.permutation(len(labels)), len(labels) // BATCH):
            share = batch[rank::ranks]
            step = gradients(weights, images[share], labels[share])
            flat = np.concatenate([part.ravel() for part in step.values()])
            if world:
                world.Allreduce(flat.copy(), flat)
            ends = np.cumsum([part.size for part in step.values()])
            for weight, part in zip(weights.values(), np.split(flat, ends[:-1]), strict=True):
                weight -= args.lr * part.reshape(weight.shape) / len(batch)
        accuracy = float(np.mean(forward(weights, test_images)[1].argmax(axis=1) == test_labels))
        if rank == 0 and (epoch % 5 == 0 or epoch == args.epochs):
            print(f"epoch {epoch:3}  test accuracy {accuracy:.3f}", flush=True)

    if rank == 0:
        np.savez("model.npz", **weights)
        Path("metrics.json").write_text(json.dumps({"accuracy": accuracy, "ranks": ranks}))


if __name__ == "__main__":
    main()
