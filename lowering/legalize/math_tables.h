/* Written by scripts/fit_math.py. Coefficients start from the constant term. */
#ifndef TL_LOWERING_LEGALIZE_MATH_TABLES_H
#define TL_LOWERING_LEGALIZE_MATH_TABLES_H

/* clang-format off */

/* exp(x) = P(x); relative error 1.4e-08 */
static const double exp_terms[] = {
    0x1p+0,
    0x1p+0,
    0x1.00000cp-1,
    0x1.555514p-3,
    0x1.5549fp-5,
    0x1.1126e6p-7,
    0x1.71bed8p-10,
    0x1.9ba86ep-13,
};

/* expm1(x) = x + x^2 P(x); relative error 1.4e-08 */
static const double expm1_terms[] = {
    0x1.fffffep-2,
    0x1.5554b4p-3,
    0x1.5556f6p-5,
    0x1.122534p-7,
    0x1.6b9796p-10,
};

/* log1p(x) = x + x^2 P(x); relative error 3.0e-08 */
static const double log1p_terms[] = {
    -0x1.fffffap-2,
    0x1.5556fp-2,
    -0x1.0004a6p-2,
    0x1.98d39ap-3,
    -0x1.535c98p-3,
    0x1.317d6cp-3,
    -0x1.2502ccp-3,
    0x1.65e53ap-4,
};

/* sinh(x) = x + x^3 P(x^2); relative error 2.4e-08 */
static const double sinh_terms[] = {
    0x1.555598p-3,
    0x1.10f76p-7,
    0x1.ab428ap-13,
};

/* asin(x) = x + x^3 P(x^2); relative error 4.9e-09 */
static const double asin_terms[] = {
    0x1.5555c8p-3,
    0x1.330204p-4,
    0x1.747bb8p-5,
    0x1.8c3e5p-6,
    0x1.595c6p-5,
};

/* atan(x) = x + x^3 P(x^2); relative error 1.7e-08 */
static const double atan_terms[] = {
    -0x1.5554dcp-2,
    0x1.9978eep-3,
    -0x1.230ab2p-3,
    0x1.b4dffep-4,
    -0x1.355464p-4,
    0x1.61f8bcp-5,
    -0x1.0c262ap-6,
    0x1.7ec704p-9,
};

/* erf(x) = 1 - exp(-(x + x P(x))); relative error 3.9e-08 */
static const double erf_terms[] = {
    0x1.06ebaep-3,
    0x1.45f29p-1,
    0x1.a523d8p-4,
    -0x1.3cc2bep-6,
    0x1.dc1fe6p-13,
    0x1.433004p-10,
    -0x1.8726ap-12,
    0x1.4acb94p-15,
};

/* erfc(x) = exp(-x^2) t P(t), where t = 1 / (x + 2.5); relative error 9.0e-09 */
static const double erfc_terms[] = {
    0x1.20e69498p-1,
    0x1.680640d8p+0,
    0x1.acc816p+1,
    0x1.4a63f658p+2,
    0x1.9dddcc08p+4,
    -0x1.089310e8p+6,
    0x1.443c5708p+8,
    -0x1.7344bf4p+9,
    0x1.6fc75ec8p+9,
    -0x1.111a1e38p+8,
};

/* 2^x = P(x); relative error 2.0e-09 */
static const double exp2_terms[] = {
    0x1p+0,
    0x1.62e430bp-1,
    0x1.ebfbdc48p-3,
    0x1.c6aee7fp-5,
    0x1.3b2d44c8p-7,
    0x1.5f3e88cp-10,
    0x1.420111d8p-13,
};

/* log2((1 + s) / (1 - s)) = s P(s^2); relative error 4.9e-12 */
static const double log2_terms[] = {
    0x1.71547652b82fep+1,
    0x1.ec709d48p-1,
    0x1.2777656p-1,
    0x1.a5972278p-2,
    0x1.5c556868p-2,
};

/* sin(pi x) = x P(x^2); relative error 5.4e-09 */
static const double sinpi_terms[] = {
    0x1.921fb52p+1,
    -0x1.4abbc138p+2,
    0x1.4668a67p+1,
    -0x1.324bc5fp-1,
    0x1.3d9dab4p-4,
};

/* 1 / pi, as a sum of 28-bit pieces and a rest */
static const double inverse_pi[] = {
    0x1.45f306cp-2,
    0x1.c9c8828p-30,
    0x1.29fc274p-57,
    0x1.7d1f534p-85,
    0x1.bb81b6cp-114,
    0x1.4acc9e21c821p-144,
};

/* clang-format on */

#endif
