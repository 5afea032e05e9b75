#!/bin/bash
# sbatch --nodes=16 examples/train.slurm PARTS RUN [flags of train]
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=4:00:00
# Two minutes before the limit the ranks save a checkpoint; submit the job again to go on from it.
#SBATCH --signal=TERM@120
#SBATCH --requeue

# pmi2 is for MPICH and Intel MPI. Open MPI needs pmix; `srun --mpi=list` shows what there is.
srun --mpi=pmi2 --kill-on-bad-exit \
  graphmill train "$1" --recipe sage --batch-size-per-rank 1024 --out "$2" --resume "${@:3}"
