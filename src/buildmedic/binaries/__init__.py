"""Readers of ELF files, archives, wheels and CUDA fatbins. None loads or runs its file."""
