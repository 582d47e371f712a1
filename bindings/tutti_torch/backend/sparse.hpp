/* Sparse tensors on their way into and out of tutti_allreduce_sparse, which works on the host. */
#pragma once

#include "job.hpp"

namespace tutti
{

inline void deliver_sparse(Job &job)
{
	const tutti_sparse &sum = *tutti_future_sparse(job.future.get());
	const at::Tensor &model = job.results[0];
	auto entries = static_cast<int64_t>(sum.entries);
	std::vector<int64_t> shape = model.sizes().slice(sum.sparse_dims).vec();

	shape.insert(shape.begin(), entries);

	at::Tensor indices = at::empty({model.sparse_dim(), entries}, at::kLong);
	at::Tensor values = at::empty(shape, model.scalar_type());
	std::copy_n(sum.indices, indices.numel(), indices.data_ptr<int64_t>());
	std::copy_n(static_cast<const char *>(sum.values), values.nbytes(),
		    static_cast<char *>(values.data_ptr()));

	at::Tensor result = at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
							  model.options().device(at::kCPU), true);
	for (const at::Tensor &tensor : job.results)
		tensor.copy_(result.to(tensor.device()));
}

/* The sum of this rank's tensors. The job keeps its memory, and will deliver the result. */
struct SparseInput {
	SparseInput(Job &job, const Tensors &tensors, const c10d::ReduceOp &op)
	{
		TORCH_CHECK(op.op_ == c10d::ReduceOp::SUM, "sparse tensors have only SUM");
		TORCH_CHECK(!tensors.empty() && tensors[0].is_sparse(),
			    "a sparse tensor is needed");

		at::Tensor sum = tensors[0].cpu();
		for (size_t i = 1; i < tensors.size(); i++)
			sum = sum + tensors[i].cpu();
		TORCH_CHECK(number_type(sum), "tensors of ", sum.scalar_type(),
			    " cannot be summed");

		type = type_of(sum);
		shape.assign(sum.sizes().begin(), sum.sizes().end());
		if (sum.is_complex())
			shape.push_back(2);
		sparse.sparse_dims = sum.sparse_dim();
		sparse.dense_dims = shape.size() - sparse.sparse_dims;
		sparse.shape = shape.data();
		sparse.entries = sum._nnz();
		sparse.indices = static_cast<const int64_t *>(job.input(sum._indices()).data);
		sparse.values = job.input(sum._values()).data;
		job.results = tensors;
		job.deliver = deliver_sparse;
	}

	tutti_type type;
	std::vector<size_t> shape;
	tutti_sparse sparse{};
};

} // namespace tutti
