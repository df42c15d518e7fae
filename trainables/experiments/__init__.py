"""The experiments of the lens paper's supplement, with the peers that they are held against."""
