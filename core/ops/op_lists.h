// Internal. Families of TensorFlow's ops that shape inference and the cost model both know, as
// names with spaces between them.
#pragma once

#include <string_view>

namespace placelab::op_lists {

/// The output is the first input, under another name.
inline constexpr std::string_view kForwarding =
    "Identity RefIdentity StopGradient PreventGradient Enter RefEnter Exit RefExit NextIteration "
    "RefNextIteration LoopCond GuaranteeConst DebugIdentityV2 Print EnsureShape";

inline constexpr std::string_view kCheapUnary =
    "Abs Neg Square Sign Floor Ceil Round Rint Relu Relu6 LeakyRelu LogicalNot Invert Conj";
inline constexpr std::string_view kDividingUnary = "Sqrt Rsqrt Reciprocal Inv Softsign";
inline constexpr std::string_view kTranscendentalUnary =
    "Exp Expm1 Log Log1p Tanh Sigmoid Elu Selu Softplus Erf Erfc Erfinv Ndtri Sin Cos Tan Asin "
    "Acos Atan Sinh Cosh Asinh Acosh Atanh Lgamma Digamma";

/// These broadcast. The gradients among them take two inputs of one shape.
inline constexpr std::string_view kCheapBinary =
    "Add AddV2 Sub Mul MulNoNan Maximum Minimum SquaredDifference LogicalAnd LogicalOr BitwiseAnd "
    "BitwiseOr BitwiseXor LeftShift RightShift ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad "
    "TanhGrad SigmoidGrad RsqrtGrad ReciprocalGrad";
inline constexpr std::string_view kDividingBinary =
    "Div RealDiv DivNoNan FloorDiv FloorMod Mod TruncateDiv TruncateMod Xdivy SqrtGrad "
    "SoftsignGrad";
inline constexpr std::string_view kTranscendentalBinary =
    "Pow Atan2 Xlogy Xlog1py SoftplusGrad Igamma Igammac Zeta Polygamma";

inline constexpr std::string_view kReductions = "Sum Mean Prod Max Min All Any EuclideanNorm";
inline constexpr std::string_view kMatMuls =
    "MatMul SparseMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3";
/// The first input spells the shape.
inline constexpr std::string_view kUniform =
    "RandomUniform RandomUniformInt StatelessRandomUniform StatelessRandomUniformV2 "
    "StatelessRandomUniformInt StatelessRandomUniformIntV2";
inline constexpr std::string_view kNormal =
    "RandomStandardNormal TruncatedNormal StatelessRandomNormal StatelessRandomNormalV2 "
    "StatelessTruncatedNormal StatelessTruncatedNormalV2";

}  // namespace placelab::op_lists
