// <type_traits>, from libcu++.
#pragma once

#include <cuda/std/type_traits>

#include <cstddef>

namespace std {
using cuda::std::integral_constant, cuda::std::bool_constant, cuda::std::true_type, cuda::std::false_type,
    cuda::std::void_t, cuda::std::declval, cuda::std::is_void, cuda::std::is_void_v, cuda::std::is_null_pointer,
    cuda::std::is_null_pointer_v, cuda::std::is_integral, cuda::std::is_integral_v, cuda::std::is_floating_point,
    cuda::std::is_floating_point_v, cuda::std::is_array, cuda::std::is_array_v, cuda::std::is_enum,
    cuda::std::is_enum_v, cuda::std::is_union, cuda::std::is_union_v, cuda::std::is_class, cuda::std::is_class_v,
    cuda::std::is_function, cuda::std::is_function_v, cuda::std::is_pointer, cuda::std::is_pointer_v,
    cuda::std::is_lvalue_reference, cuda::std::is_lvalue_reference_v, cuda::std::is_rvalue_reference,
    cuda::std::is_rvalue_reference_v, cuda::std::is_fundamental, cuda::std::is_fundamental_v, cuda::std::is_arithmetic,
    cuda::std::is_arithmetic_v, cuda::std::is_scalar, cuda::std::is_scalar_v, cuda::std::is_object,
    cuda::std::is_object_v, cuda::std::is_compound, cuda::std::is_compound_v, cuda::std::is_reference,
    cuda::std::is_reference_v, cuda::std::is_member_pointer, cuda::std::is_member_pointer_v, cuda::std::is_const,
    cuda::std::is_const_v, cuda::std::is_volatile, cuda::std::is_volatile_v, cuda::std::is_trivial,
    cuda::std::is_trivial_v, cuda::std::is_trivially_copyable, cuda::std::is_trivially_copyable_v,
    cuda::std::is_standard_layout, cuda::std::is_standard_layout_v, cuda::std::is_empty, cuda::std::is_empty_v,
    cuda::std::is_polymorphic, cuda::std::is_polymorphic_v, cuda::std::is_abstract, cuda::std::is_abstract_v,
    cuda::std::is_final, cuda::std::is_final_v, cuda::std::is_aggregate, cuda::std::is_aggregate_v,
    cuda::std::is_signed, cuda::std::is_signed_v, cuda::std::is_unsigned, cuda::std::is_unsigned_v,
    cuda::std::is_constructible, cuda::std::is_constructible_v, cuda::std::is_default_constructible,
    cuda::std::is_default_constructible_v, cuda::std::is_copy_constructible, cuda::std::is_copy_constructible_v,
    cuda::std::is_move_constructible, cuda::std::is_move_constructible_v, cuda::std::is_trivially_constructible,
    cuda::std::is_trivially_constructible_v, cuda::std::is_trivially_default_constructible,
    cuda::std::is_trivially_default_constructible_v, cuda::std::is_assignable, cuda::std::is_assignable_v,
    cuda::std::is_copy_assignable, cuda::std::is_copy_assignable_v, cuda::std::is_move_assignable,
    cuda::std::is_move_assignable_v, cuda::std::is_destructible, cuda::std::is_destructible_v,
    cuda::std::is_trivially_destructible, cuda::std::is_trivially_destructible_v, cuda::std::is_same,
    cuda::std::is_same_v, cuda::std::is_base_of, cuda::std::is_base_of_v, cuda::std::is_convertible,
    cuda::std::is_convertible_v, cuda::std::is_invocable, cuda::std::is_invocable_v, cuda::std::alignment_of,
    cuda::std::alignment_of_v, cuda::std::rank, cuda::std::rank_v, cuda::std::extent, cuda::std::extent_v,
    cuda::std::conjunction, cuda::std::conjunction_v, cuda::std::disjunction, cuda::std::disjunction_v,
    cuda::std::negation, cuda::std::negation_v, cuda::std::remove_cv, cuda::std::remove_cv_t, cuda::std::remove_const,
    cuda::std::remove_const_t, cuda::std::remove_volatile, cuda::std::remove_volatile_t, cuda::std::add_cv,
    cuda::std::add_cv_t, cuda::std::add_const, cuda::std::add_const_t, cuda::std::add_volatile,
    cuda::std::add_volatile_t, cuda::std::remove_reference, cuda::std::remove_reference_t,
    cuda::std::add_lvalue_reference, cuda::std::add_lvalue_reference_t, cuda::std::add_rvalue_reference,
    cuda::std::add_rvalue_reference_t, cuda::std::remove_pointer, cuda::std::remove_pointer_t, cuda::std::add_pointer,
    cuda::std::add_pointer_t, cuda::std::make_signed, cuda::std::make_signed_t, cuda::std::make_unsigned,
    cuda::std::make_unsigned_t, cuda::std::remove_extent, cuda::std::remove_extent_t, cuda::std::remove_all_extents,
    cuda::std::remove_all_extents_t, cuda::std::aligned_storage, cuda::std::aligned_storage_t, cuda::std::decay,
    cuda::std::decay_t, cuda::std::remove_cvref, cuda::std::remove_cvref_t, cuda::std::enable_if,
    cuda::std::enable_if_t, cuda::std::conditional, cuda::std::conditional_t, cuda::std::common_type,
    cuda::std::common_type_t, cuda::std::underlying_type, cuda::std::underlying_type_t, cuda::std::invoke_result,
    cuda::std::invoke_result_t, cuda::std::type_identity, cuda::std::type_identity_t;
}  // namespace std
