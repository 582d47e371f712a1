/* Whether any two elements of an operation's outputs share memory. The answer is exact, so views
 * that only interleave, such as the columns of a matrix, do not count. */
#pragma once

#include <ATen/ATen.h>
#include <cstring>
#include <numeric>

namespace tutti
{

/* The bytes from a tensor's first element to the end of its last. */
struct Extent {
	explicit Extent(const at::Tensor &viewed)
	    : tensor(&viewed), start(reinterpret_cast<uintptr_t>(viewed.const_data_ptr())),
	      end(start + viewed.itemsize())
	{
		for (int64_t dim = 0; dim < viewed.dim(); dim++)
			end += (viewed.size(dim) - 1) * viewed.stride(dim) * viewed.itemsize();
	}

	const at::Tensor *tensor;
	uintptr_t start, end;
};

struct Dimension {
	size_t stride, size;
};

/* Those with more than one element, by rising stride. Strides are multiplied by `scale`. */
inline c10::SmallVector<Dimension, 6> dimensions_of(const at::Tensor &tensor, size_t scale)
{
	c10::SmallVector<Dimension, 6> dimensions;

	for (int64_t dim = 0; dim < tensor.dim(); dim++)
		if (tensor.size(dim) > 1)
			dimensions.push_back({static_cast<size_t>(tensor.stride(dim)) * scale,
					      static_cast<size_t>(tensor.size(dim))});
	std::sort(dimensions.begin(), dimensions.end(),
		  [](const Dimension &a, const Dimension &b) { return a.stride < b.stride; });
	return dimensions;
}

/* Slices and transposes have a stride in each dimension that steps over all smaller ones. */
inline bool has_nested_strides(const at::Tensor &tensor)
{
	size_t covered = 1;

	for (auto [stride, size] : dimensions_of(tensor, 1)) {
		if (stride < covered)
			return false;
		covered += (size - 1) * stride;
	}
	return true;
}

/* Marks `run` places at each position of the dimensions. False if one was marked already. */
inline bool mark(char *marks, size_t run, c10::ArrayRef<Dimension> dimensions)
{
	if (dimensions.empty() && run == 1)
		return !std::exchange(*marks, 1);
	if (dimensions.empty())
		return !std::memchr(marks, 1, run) && std::memset(marks, 1, run);

	auto [stride, size] = dimensions.back();
	for (size_t i = 0; i < size; i++)
		if (!mark(marks + i * stride, run, dimensions.slice(0, dimensions.size() - 1)))
			return false;
	return true;
}

/* Visits every element of tensors that lie between the first one's start and `end`. */
inline bool elements_collide(c10::ArrayRef<Extent> extents, uintptr_t end)
{
	uintptr_t start = extents[0].start;
	size_t unit = 0;

	for (const Extent &extent : extents)
		unit = std::gcd(unit, std::gcd(extent.start - start, extent.tensor->itemsize()));

	/* With calloc, the pages between distant elements are never touched. */
	std::unique_ptr<char, void (*)(void *)> marks(
		static_cast<char *>(std::calloc((end - start) / unit, 1)), std::free);
	if (!marks)
		throw std::bad_alloc();
	for (const Extent &extent : extents) {
		size_t run = extent.tensor->itemsize() / unit;
		auto dimensions = dimensions_of(*extent.tensor, run);
		c10::ArrayRef<Dimension> outer = dimensions;

		for (; !outer.empty() && outer[0].stride == run; outer = outer.slice(1))
			run *= outer[0].size;
		if (!mark(marks.get() + (extent.start - start) / unit, run, outer))
			return true;
	}
	return false;
}

inline void check_no_overlap(c10::ArrayRef<at::Tensor> outputs)
{
	c10::SmallVector<Extent, 8> extents;

	for (const at::Tensor &tensor : outputs)
		if (tensor.numel())
			extents.emplace_back(tensor);
	std::sort(extents.begin(), extents.end(),
		  [](const Extent &a, const Extent &b) { return a.start < b.start; });

	for (size_t first = 0, next; first < extents.size(); first = next) {
		uintptr_t end = extents[first].end;

		for (next = first + 1; next < extents.size() && extents[next].start < end; next++)
			end = std::max(end, extents[next].end);

		c10::ArrayRef<Extent> interleaved(&extents[first], next - first);
		bool alone = interleaved.size() == 1;
		TORCH_CHECK((alone && has_nested_strides(*interleaved[0].tensor)) ||
				    !elements_collide(interleaved, end),
			    alone ? "an output overlaps itself: more than one element lies at one "
				    "address, as in an expanded tensor; clone it first"
				  : "the output tensors overlap, as in [tensor] * n, so one result "
				    "would overwrite another; give each its own memory");
	}
}

} // namespace tutti
