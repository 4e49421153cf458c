"""What datasets need besides their readers: writers for Parquet and HDF5, samples and .fvecs."""
