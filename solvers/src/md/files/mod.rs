//! LAMMPS data files, extended XYZ and LAMMPS dumps.
