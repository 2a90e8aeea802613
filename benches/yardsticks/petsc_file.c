// Solves the system in a PETSc binary file, which holds A and then b, to ||r|| <= 1e-8 ||b||.
// Usage: mpirun -n 2 petsc_file SYSTEM SOLUTION [PETSc options, such as -ksp_type cg -pc_type gamg]
// It writes x to SOLUTION. The last word printed is the wall time of set-up and solve, in seconds.
#include <petscksp.h>

int main(int argc, char **argv) {
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  Mat a;
  Vec x, b;
  KSP ksp;
  PetscViewer file;
  PetscInt iterations;
  KSPConvergedReason reason;
  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, argv[1], FILE_MODE_READ, &file));
  PetscCall(MatCreate(PETSC_COMM_WORLD, &a));
  PetscCall(MatSetFromOptions(a));
  PetscCall(MatLoad(a, file));
  PetscCall(MatCreateVecs(a, &x, &b));
  PetscCall(VecLoad(b, file));
  PetscCall(PetscViewerDestroy(&file));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, a, a));
  PetscCall(KSPSetTolerances(ksp, 1e-8, 0, PETSC_DEFAULT, 100000));
  PetscCall(KSPSetFromOptions(ksp));
  double start = MPI_Wtime();
  PetscCall(KSPSolve(ksp, b, x));
  double seconds = MPI_Wtime() - start;
  PetscCall(KSPGetIterationNumber(ksp, &iterations));
  PetscCall(KSPGetConvergedReason(ksp, &reason));

  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, argv[2], FILE_MODE_WRITE, &file));
  PetscCall(VecView(x, file));
  PetscCall(PetscViewerDestroy(&file));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "petsc: reason %d, %d iterations, %.4f\n", (int)reason, (int)iterations, seconds));
  return PetscFinalize();
}
