// The modules of Eigen that weft uses: Core defines f16 and bf16, and the others serve `linalg`.
#pragma once

// nvcc warns about the annotations on Eigen's functions.
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 20012
#endif
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
