/* The tensors of one operation: presents them as plain memory, through a copy where they are not,
 * and keeps that memory alive. */
#pragma once

#include "overlap.hpp"

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <tutti/tutti.h>

namespace tutti
{

using Tensors = std::vector<at::Tensor>;
using Buffers = std::vector<tutti_buffer>;

/* Tutti's type for the elements, or for their real parts. */
inline std::optional<tutti_type> number_type(const at::Tensor &tensor)
{
	static constexpr std::pair<at::ScalarType, tutti_type> types[] = {
		{at::kFloat, TUTTI_F32},  {at::kBFloat16, TUTTI_BF16}, {at::kHalf, TUTTI_F16},
		{at::kDouble, TUTTI_F64}, {at::kLong, TUTTI_I64},      {at::kInt, TUTTI_I32},
		{at::kShort, TUTTI_I16},  {at::kChar, TUTTI_I8},       {at::kByte, TUTTI_U8},
		{at::kBool, TUTTI_BOOL},  {at::kUInt16, TUTTI_U16},    {at::kUInt32, TUTTI_U32},
		{at::kUInt64, TUTTI_U64},
	};

	for (auto [scalar, type] : types)
		if (scalar == c10::toRealValueType(tensor.scalar_type()))
			return type;
	return {};
}

/* What Tutti has no type for, such as float8, is moved as bytes. */
inline tutti_type type_of(const at::Tensor &tensor)
{
	return number_type(tensor).value_or(TUTTI_U8);
}

inline size_t count_of(const at::Tensor &tensor)
{
	return tensor.nbytes() / tutti_type_size(type_of(tensor));
}

inline c10::Stream current_stream(c10::Device device)
{
	return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

/* PREMUL_SUM is a sum of inputs that have been scaled first. */
struct Reduction {
	tutti_op op = TUTTI_SUM;
	const c10d::NCCLPreMulSumSupplement *factor = nullptr;

	Reduction() = default;

	Reduction(const c10d::ReduceOp &given, const at::Tensor &tensor)
	{
		/* In the order of ReduceOp. */
		static constexpr tutti_op ops[] = {TUTTI_SUM, TUTTI_AVG,  TUTTI_PRODUCT,
						   TUTTI_MIN, TUTTI_MAX,  TUTTI_BAND,
						   TUTTI_BOR, TUTTI_BXOR, TUTTI_SUM};

		TORCH_CHECK(given.op_ < std::size(ops), "unknown ReduceOp ", int{given.op_});
		op = ops[given.op_];
		TORCH_CHECK(number_type(tensor), "tensors of ", tensor.scalar_type(),
			    " can be moved, but not reduced");
		TORCH_CHECK(!tensor.is_complex() || op == TUTTI_SUM || op == TUTTI_AVG,
			    "complex tensors have only SUM, AVG and PREMUL_SUM");
		if (given.op_ != c10d::ReduceOp::PREMUL_SUM)
			return;
		factor =
			static_cast<const c10d::NCCLPreMulSumSupplement *>(given.supplement_.get());
		TORCH_CHECK(factor, "PREMUL_SUM needs its factor");
		TORCH_CHECK(tensor.is_floating_point() || tensor.is_complex(),
			    "PREMUL_SUM needs floating-point tensors, not ", tensor.scalar_type());
	}

	at::Tensor scale(const at::Tensor &tensor) const
	{
		return factor->tensor_factor.defined()
			       ? tensor.mul(factor->tensor_factor.to(tensor.device()).reshape({}))
					 .to(tensor.scalar_type())
			       : tensor.mul(factor->double_factor);
	}
};

/* Outputs are named before inputs, so that an input which overlaps one can be copied. */
class Staging
{
public:
	/* A tensor that the operation overwrites. */
	tutti_buffer output(const at::Tensor &tensor)
	{
		return written(tensor, is_plain(tensor)
					       ? tensor
					       : at::empty(tensor.sizes(), tensor.options()));
	}

	/* One that it reads as well. */
	tutti_buffer in_place(const at::Tensor &tensor, const Reduction &reduction = {})
	{
		return written(tensor, plain(tensor, reduction));
	}

	/* One that it only reads. At `own_block` of an output, it is in place. */
	tutti_buffer input(const at::Tensor &tensor, const Reduction &reduction = {},
			   const void *own_block = nullptr)
	{
		at::Tensor memory = plain(tensor, reduction);

		if (memory.const_data_ptr() != own_block && overlaps_output(memory))
			memory = memory.clone();
		storages_.push_back(memory.storage());
		return {const_cast<void *>(memory.const_data_ptr()), count_of(memory)};
	}

	Buffers outputs(const Tensors &tensors)
	{
		Buffers buffers;

		for (const at::Tensor &tensor : tensors)
			buffers.push_back(output(tensor));
		return buffers;
	}

	Buffers inputs(const Tensors &tensors, const Reduction &reduction = {})
	{
		Buffers buffers;

		for (const at::Tensor &tensor : tensors)
			buffers.push_back(input(tensor, reduction));
		return buffers;
	}

	/* For when all outputs have been named. One contiguous output needs no look. */
	void check_outputs() const
	{
		if (written_.size() > 1 || has_copies())
			check_no_overlap(results);
	}

	/* Fills the outputs that were staged. On a device, they are then ready for any stream. */
	void copy_back()
	{
		if (copies_.empty())
			return;

		c10::OptionalStreamGuard guard(stream);
		for (auto &[tensor, memory] : copies_)
			tensor.copy_(memory);
		if (stream)
			stream->synchronize();
	}

	bool has_copies() const
	{
		return !copies_.empty();
	}

	Tensors results;
	std::optional<c10::Stream> stream; /* the current one, if the tensors are on a device */

private:
	bool is_plain(const at::Tensor &tensor)
	{
		TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(),
			    "this operation takes only dense tensors, not ", tensor.layout());
		TORCH_CHECK(tensor.is_cpu() || tensor.is_cuda(),
			    "tensors must be on the CPU or CUDA, not on ", tensor.device());
		if (tensor.is_cuda() && !stream)
			stream = current_stream(tensor.device());
		return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
		       reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % tensor.itemsize() ==
			       0;
	}

	at::Tensor plain(const at::Tensor &tensor, const Reduction &reduction)
	{
		if (is_plain(tensor) && !reduction.factor)
			return tensor;
		return at::empty(tensor.sizes(), tensor.options())
			.copy_(reduction.factor ? reduction.scale(tensor) : tensor);
	}

	tutti_buffer written(const at::Tensor &tensor, const at::Tensor &memory)
	{
		char *data = static_cast<char *>(memory.data_ptr());

		if (!memory.is_same(tensor))
			copies_.emplace_back(tensor, memory);
		results.push_back(tensor);
		storages_.push_back(memory.storage());
		written_.emplace_back(data, data + memory.nbytes());
		return {data, count_of(memory)};
	}

	bool overlaps_output(const at::Tensor &memory) const
	{
		const char *start = static_cast<const char *>(memory.const_data_ptr());
		const char *end = start + memory.nbytes();

		return std::any_of(written_.begin(), written_.end(), [&](const auto &range) {
			return start < range.second && range.first < end;
		});
	}

	/* Not the tensors, which can be given other storage while the operation runs. */
	c10::SmallVector<c10::Storage, 2> storages_;
	c10::SmallVector<std::pair<const char *, const char *>, 2> written_;
	std::vector<std::pair<at::Tensor, at::Tensor>> copies_;
};

/* Tutti checks what ranks must agree on. These check what only this rank can see. */

inline const at::Tensor &only(const Tensors &tensors)
{
	TORCH_CHECK(tensors.size() == 1, "this operation takes one tensor, not ", tensors.size());
	return tensors[0];
}

inline void check_length(size_t length, size_t wanted, const char *what)
{
	TORCH_CHECK(length == wanted, what, " has ", length, " entries, and needs ", wanted);
}

inline void check_type(const at::Tensor &tensor, const at::Tensor &model)
{
	TORCH_CHECK(tensor.scalar_type() == model.scalar_type(),
		    "the tensors must have one type, but one has ", model.scalar_type(),
		    " and another ", tensor.scalar_type());
}

/* A list with a block for each rank. */
inline void check_blocks(const Tensors &blocks, int ranks, const at::Tensor &model)
{
	check_length(blocks.size(), ranks, "the list of tensors");
	for (const at::Tensor &block : blocks)
		check_type(block, model);
}

/* `whole` is as large as so many of `block`. */
inline void check_multiple(const at::Tensor &whole, int blocks, const at::Tensor &block)
{
	check_type(whole, block);
	TORCH_CHECK(whole.numel() == blocks * block.numel(), "a tensor has ", whole.numel(),
		    " elements, and needs ", blocks, " times the other's ", block.numel());
}

/* Tensors of one type and size, as with one for each device. */
inline void check_alike(const Tensors &tensors)
{
	TORCH_CHECK(!tensors.empty(), "the list of tensors is empty");
	for (const at::Tensor &tensor : tensors)
		check_multiple(tensor, 1, tensors[0]);
}

inline void check_root_tensor(int64_t index, const Tensors &tensors)
{
	TORCH_CHECK(index >= 0 && index < std::ssize(tensors), "rootTensor is ", index,
		    ", and the list has tensors 0 to ", tensors.size() - 1);
}

inline void check_no_sparse_indices(const c10d::AllreduceOptions &opts)
{
	TORCH_CHECK(!opts.sparseIndices, "Tutti does not take the option sparseIndices");
}

} // namespace tutti
