"""What datasets need besides their readers: Parquet and HDF5 output, samples and .fvecs."""
