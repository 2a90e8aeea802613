//! Chooses the factorisation, and says what it will cost.

use crate::analysis::Analysis;
use crate::csr::Csr;
use crate::error::{Error, Result};
use crate::factors::Factors;
use crate::general::General;
use crate::memory::check_fits;
use crate::symmetric::Symmetric;

/// Moving an entry of the factors about takes as long as so many flops in a large product.
const FLOPS_PER_ENTRY: f64 = 400.0;

/// And the scaling and bookkeeping of a row.
const FLOPS_PER_ROW: f64 = 10_000.0;

enum Method {
    /// With the LU, once it has been needed.
    Symmetric(Symmetric, Option<General>),
    General(General),
}

/// The ordering and symbolic analysis of a matrix, which serve any values in the same pattern.
pub struct Plan {
    method: Method,
    hash_of_pattern: u64,
}

impl Plan {
    /// Orders `a` by approximate minimum degree. A matrix that `is_symmetric` need be so only to rounding.
    ///
    /// # Cost
    /// About linear in the entries of `a`, and a step for each entry of the factors.
    ///
    /// # Errors
    /// - [`Error::Malformed`], [`Error::NotFinite`]: `a` is not a square matrix of numbers.
    /// - [`Error::TooLarge`]: `a` has over 850 million entries, or a triangular factor would take over 128 GiB.
    /// - [`Error::OutOfMemory`].
    pub fn new(a: Csr, is_symmetric: bool) -> Result<Self> {
        a.check()?;
        let method =
            if is_symmetric { Method::Symmetric(Symmetric::new(a)?, None) } else { Method::General(General::new(a)?) };
        Ok(Self { method, hash_of_pattern: a.hash_of_pattern() })
    }

    /// The analysis, and how many triangles are stored.
    fn shape(&self) -> (&Analysis, u32) {
        match &self.method {
            Method::Symmetric(symmetric, _) => (symmetric.analysis(), 1),
            Method::General(general) => (general.analysis(), 2),
        }
    }

    /// The peak memory of factorising, with the plan's own.
    ///
    /// More is needed if a symmetric matrix turns to LU, or if an LU delays many pivots. Both stay within the limit
    /// that [`Plan::factorise`] is given.
    pub fn bytes(&self) -> u64 {
        match &self.method {
            Method::Symmetric(symmetric, _) => symmetric.bytes,
            Method::General(general) => general.bytes,
        }
    }

    /// The flops of factorising, with an allowance for moving data, so that the time is about in proportion.
    pub fn flops(&self) -> f64 {
        let (analysis, triangles) = self.shape();
        f64::from(triangles) * (analysis.flops() + FLOPS_PER_ENTRY * analysis.entries() as f64)
            + FLOPS_PER_ROW * analysis.rows() as f64
    }

    /// The entries of `L`, and of `U` if the matrix is unsymmetric, with the zeros that supernodes hold.
    pub fn entries(&self) -> u64 {
        let (analysis, triangles) = self.shape();
        u64::from(triangles) * (analysis.entries() - analysis.rows() as u64) + analysis.rows() as u64
    }

    /// Factorises `B = P R A C Q`, where `R` and `C` scale by powers of two, and `P` and `Q` permute.
    ///
    /// A symmetric matrix gets `B = L D Lᵀ` without interchanges, which is Cholesky's method if `D` has one sign.
    /// Otherwise a trial solve with three refinements checks the factors, and poor ones give way to LU if that fits
    /// in `most_bytes`. Any other matrix gets `B = L U` with threshold partial pivoting. A pivot that is lost in
    /// rounding is replaced by 10⁻⁸: see [`Factors::is_perturbed`].
    ///
    /// # Cost
    /// [`Plan::flops`] and [`Plan::bytes`]. The analysis is made again only if the large entries of an unsymmetric
    /// matrix have moved.
    ///
    /// # Errors
    /// - [`Error::Malformed`], [`Error::NotFinite`], [`Error::OtherPattern`]: `a` does not suit the plan.
    /// - [`Error::TooLarge`]: more than `most_bytes` are needed.
    /// - [`Error::Singular`]: the factors overflow.
    /// - [`Error::OutOfMemory`].
    pub fn factorise(&mut self, a: Csr, most_bytes: u64) -> Result<Factors> {
        a.check()?;
        if a.hash_of_pattern() != self.hash_of_pattern {
            return Err(Error::OtherPattern);
        }
        let (symmetric, fallback) = match &mut self.method {
            Method::Symmetric(symmetric, fallback) => (symmetric, fallback),
            Method::General(general) => return general.update(a).and_then(|()| general.factorise(a, most_bytes)),
        };
        check_fits(symmetric.bytes, most_bytes)?;
        // Poor factors are dropped to make room, and made again in the rare case that LU fails.
        let has_poor_factors = match symmetric.factorise(a) {
            Ok((factors, true)) => return Ok(factors),
            Ok(_) => true,
            Err(Error::Singular) => false,
            Err(error) => return Err(error),
        };
        let lu = match fallback {
            Some(general) => general.update(a).and_then(|()| general.factorise(a, most_bytes)),
            None => General::new(a).and_then(|general| fallback.insert(general).factorise(a, most_bytes)),
        };
        if lu.is_err() && has_poor_factors { Ok(symmetric.factorise(a)?.0) } else { lu }
    }
}
