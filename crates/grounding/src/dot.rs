//! The scan's inner product, in AVX2 and NEON. It needs no other module, so it can be tested alone on any target.

/// The instructions that [`dot`] uses on this machine.
pub fn instructions() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        return "avx2";
    }
    if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }
}

/// The caller keeps the sum within 32 bits. Every version gives exactly the same result.
pub fn dot(codes: &[i8], query: &[i16]) -> i32 {
    let ((codes, last_codes), (query, last_query)) = (codes.as_chunks::<32>(), query.as_chunks::<32>());
    blocks(codes, query) + portable(last_codes, last_query)
}

fn portable(codes: &[i8], query: &[i16]) -> i32 {
    codes
        .iter()
        .zip(query)
        .fold(0, |sum, (code, weight)| sum.wrapping_add(i32::from(*code) * i32::from(*weight)))
}

fn blocks(codes: &[[i8; 32]], query: &[[i16; 32]]) -> i32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2(codes, query) };
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has NEON.
        return unsafe { neon(codes, query) };
    }
    portable(codes.as_flattened(), query.as_flattened())
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(codes: &[[i8; 32]], query: &[[i16; 32]]) -> i32 {
    use std::arch::x86_64::*;
    let mut sums = [_mm256_setzero_si256(); 2];
    for (codes, query) in codes.iter().zip(query) {
        // Rows lie in order, and the processor's own prefetcher stops at each page.
        _mm_prefetch::<_MM_HINT_T0>(codes.as_ptr().wrapping_add(2048));
        for (half, sum) in sums.iter_mut().enumerate() {
            // SAFETY: each load reads 16 values, and as many are left in its block.
            let (codes, query) = unsafe {
                (
                    _mm_loadu_si128(codes[16 * half..].as_ptr().cast()),
                    _mm256_loadu_si256(query[16 * half..].as_ptr().cast()),
                )
            };
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(_mm256_cvtepi8_epi16(codes), query));
        }
    }
    // SAFETY: both types are 32 bytes, and any bits are valid in either.
    let lanes: [i32; 8] = unsafe { std::mem::transmute(_mm256_add_epi32(sums[0], sums[1])) };
    lanes.into_iter().fold(0, i32::wrapping_add)
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn neon(codes: &[[i8; 32]], query: &[[i16; 32]]) -> i32 {
    use std::arch::aarch64::*;
    let mut sums = [vdupq_n_s32(0); 4];
    for (codes, query) in codes.iter().zip(query) {
        for (quarter, sum) in sums.iter_mut().enumerate() {
            // SAFETY: each load reads 8 values, and as many are left in its block.
            let (codes, query) =
                unsafe { (vld1_s8(codes[8 * quarter..].as_ptr()), vld1q_s16(query[8 * quarter..].as_ptr())) };
            let codes = vmovl_s8(codes);
            *sum = vmlal_high_s16(vmlal_s16(*sum, vget_low_s16(codes), vget_low_s16(query)), codes, query);
        }
    }
    vaddvq_s32(vaddq_s32(vaddq_s32(sums[0], sums[1]), vaddq_s32(sums[2], sums[3])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_version_is_exact_at_every_length() {
        let mut state = 1_u64;
        let mut random = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 40) as i16
        };
        for length in (0..100).chain([768]) {
            let (codes, query): (Vec<i8>, Vec<i16>) =
                (0..length).map(|_| (random() as i8, random() / 2)).unzip();
            assert_eq!(dot(&codes, &query), portable(&codes, &query), "{length} in {}", instructions());
        }
        assert_eq!(dot(&[-128; 768], &[-21_845; 768]), 128 * 21_845 * 768);
    }
}
