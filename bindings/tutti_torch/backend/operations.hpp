/* PyTorch's operations, each as one of Tutti's or a few. */
#pragma once

#include "group.hpp"
#include "sparse.hpp"

#include <map>
#include <set>

namespace tutti
{

using TensorLists = std::vector<Tensors>;

class Operations : public Group
{
public:
	using Group::Group;

	WorkPtr barrier(const c10d::BarrierOptions &opts) override
	{
		return post_barrier(opts.timeout);
	}

	/* As in Gloo, the limit is rank 0's, and the others wait for its verdict. The message
	 * starts with Gloo's words, which programs match. */
	void monitoredBarrier(const c10d::BarrierOptions &opts, bool wait_all_ranks) override
	{
		milliseconds usual = state->timeout;
		milliseconds limit = opts.timeout.count() < 0 ? usual : opts.timeout;
		auto work = post_barrier(std::max(limit, rank_ == 0 ? milliseconds(1) : usual));
		tutti_future *future = work->job->future.get();

		try {
			work->wait({});
		} catch (const c10::DistError &) {
			raise(tutti_test(future),
			      c10::str(barrier_verdict(future, limit, wait_all_ranks), ": ",
				       tutti_future_error(future)));
		}
	}

	WorkPtr broadcast(Tensors &tensors, const c10d::BroadcastOptions &opts) override
	{
		return post(BROADCAST, tensors, opts.timeout, [&](Call &call) {
			check_alike(tensors);
			check_root_tensor(opts.rootTensor, tensors);

			int root = root_of(opts);
			size_t source = rank_ == root ? opts.rootTensor : tensors.size();
			std::vector<void *> buffers(tensors.size());
			for (size_t i = 0; i < tensors.size(); i++)
				if (i != source)
					buffers[i] = call.job.output(tensors[i]).data;
			if (rank_ == root)
				buffers[source] = call.job.input(tensors[source]).data;

			size_t count = count_of(tensors[0]);
			tutti_type type = type_of(tensors[0]);
			if (buffers.size() == 1)
				call.start(tutti_broadcast, buffers[0], count, type, root);
			else
				call.start(tutti_broadcast_multi, buffers.data(), buffers.size(),
					   count, type, root, opts.rootTensor);
			call.job.results = tensors;
		});
	}

	WorkPtr allreduce(Tensors &tensors, const c10d::AllreduceOptions &opts) override
	{
		if (!tensors.empty() && tensors[0].is_sparse())
			return allreduce_sparse(tensors, opts);
		return post(ALLREDUCE, tensors, opts.timeout, [&](Call &call) {
			check_alike(tensors);
			check_no_sparse_indices(opts);

			Reduction reduction(opts.reduceOp, tensors[0]);
			std::vector<void *> buffers;
			for (const at::Tensor &tensor : tensors)
				buffers.push_back(call.job.in_place(tensor, reduction).data);

			size_t count = count_of(tensors[0]);
			tutti_type type = type_of(tensors[0]);
			if (buffers.size() == 1)
				call.start(tutti_allreduce, buffers[0], buffers[0], count, type,
					   reduction.op);
			else
				call.start(tutti_allreduce_multi, buffers.data(), buffers.size(),
					   count, type, reduction.op);
		});
	}

	/* For the DDP hook of compression.py. */
	WorkPtr average_compressed(const at::Tensor &tensor,
				   const std::optional<at::Tensor> &residual, int compression)
	{
		return post(ALLREDUCE, {tensor}, {}, [&](Call &call) {
			auto [data, count] = call.job.in_place(tensor);

			if (residual)
				check_multiple(*residual, 1, tensor);
			call.compress(static_cast<tutti_compression>(compression),
				      residual ? call.job.in_place(*residual).data : nullptr);
			call.start(tutti_allreduce, data, data, count, type_of(tensor), TUTTI_AVG);
			call.job.results = {tensor};
		});
	}

	WorkPtr allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &opts) override
	{
		return post(SPARSE, tensors, opts.timeout, [&](Call &call) {
			check_no_sparse_indices(opts);

			SparseInput input(call.job, tensors, opts.reduceOp);
			call.start(tutti_allreduce_sparse, &input.sparse, input.type);
		});
	}

	WorkPtr allreduce_coalesced(Tensors &tensors,
				    const c10d::AllreduceCoalescedOptions &opts) override
	{
		return post(ALLREDUCE, tensors, opts.timeout, [&](Call &call) {
			Reduction reduction;
			PartsByType parts;

			call.operations = count_types(tensors);
			check_no_sparse_indices(opts);
			for (const at::Tensor &tensor : tensors) {
				reduction = Reduction(opts.reduceOp, tensor);

				auto [data, count] = call.job.in_place(tensor, reduction);
				parts[type_of(tensor)].push_back({data, data, count});
			}
			for (auto &[type, list] : parts)
				call.start(tutti_allreduce_coalesced, list.data(), list.size(),
					   type, reduction.op);
		});
	}

	WorkPtr reduce(Tensors &tensors, const c10d::ReduceOptions &opts) override
	{
		return post(REDUCE, tensors, opts.timeout, [&](Call &call) {
			const at::Tensor &tensor = only(tensors);
			Reduction reduction(opts.reduceOp, tensor);
			int root = root_of(opts);
			auto [data, count] = rank_ == root ? call.job.in_place(tensor, reduction)
							   : call.job.input(tensor, reduction);

			check_root_tensor(opts.rootTensor, tensors);
			call.start(tutti_reduce, data, data, count, type_of(tensor), reduction.op,
				   root);
			call.job.results = tensors;
		});
	}

	/* With n inputs, each list of outputs gets rank 0's n, then rank 1's, and so on. */
	WorkPtr allgather(TensorLists &outputs, Tensors &inputs,
			  const c10d::AllgatherOptions &opts) override
	{
		return post(ALLGATHER, inputs, opts.timeout, [&](Call &call) {
			size_t n = inputs.size();

			call.operations = n * n;
			check_length(outputs.size(), n, "the list of output lists");
			for (const Tensors &list : outputs)
				check_length(list.size(), n * size_, "the list of outputs");
			allgather_each(call, inputs, n, [&](size_t list, size_t rank, size_t i) {
				return outputs[list][rank * n + i];
			});
		});
	}

	WorkPtr allgather_coalesced(TensorLists &outputs, Tensors &inputs,
				    const c10d::AllgatherOptions &opts) override
	{
		return post(ALLGATHER, inputs, opts.timeout, [&](Call &call) {
			call.operations = inputs.size();
			check_length(outputs.size(), size_, "the list of output lists");
			for (const Tensors &list : outputs)
				check_length(list.size(), inputs.size(), "a list of outputs");
			allgather_each(call, inputs, 1, [&](size_t, size_t rank, size_t i) {
				return outputs[rank][i];
			});
		});
	}

	WorkPtr _allgather_base(at::Tensor &output, at::Tensor &input,
				const c10d::AllgatherOptions &opts) override
	{
		return post(ALLGATHER, {input}, opts.timeout, [&](Call &call) {
			auto [in, out, count] =
				gathering(call.job, output, call.job.output(output), input);

			call.start(tutti_allgather, in, out, count, type_of(input));
		});
	}

	WorkPtr allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
						const c10d::AllgatherOptions &opts) override
	{
		return post(ALLGATHER, inputs, opts.timeout, [&](Call &call) {
			PartsByType parts;

			call.operations = count_types(inputs);
			check_length(outputs.size(), inputs.size(), "the list of outputs");

			Buffers out = call.job.outputs(outputs);
			for (size_t i = 0; i < inputs.size(); i++)
				parts[type_of(inputs[i])].push_back(
					gathering(call.job, outputs[i], out[i], inputs[i]));
			for (auto &[type, list] : parts)
				call.start(tutti_allgather_coalesced, list.data(), list.size(),
					   type);
		});
	}

	WorkPtr gather(TensorLists &outputs, Tensors &inputs,
		       const c10d::GatherOptions &opts) override
	{
		return post(GATHER, inputs, opts.timeout, [&](Call &call) {
			const at::Tensor &input = only(inputs);
			bool root = rank_ == root_of(opts);
			Buffers out = root ? call.job.outputs(blocks(outputs, input)) : Buffers();
			auto [in, count] =
				call.job.input(input, {}, root ? out[rank_].data : nullptr);

			call.start(tutti_gather_list, in, count, root ? out.data() : nullptr,
				   type_of(input), opts.rootRank);
		});
	}

	/* It overrides in the releases that have it. */
	WorkPtr gather_single(at::Tensor &output, at::Tensor &input,
			      const c10d::GatherOptions &opts)
	{
		return post(GATHER, {input}, opts.timeout, [&](Call &call) {
			tutti_part part = rank_ == root_of(opts)
						  ? gathering(call.job, output,
							      call.job.output(output), input)
						  : tutti_part{call.job.input(input).data, nullptr,
							       count_of(input)};

			call.start(tutti_gather, part.in, part.out, part.count, type_of(input),
				   opts.rootRank);
		});
	}

	WorkPtr scatter(Tensors &outputs, TensorLists &inputs,
			const c10d::ScatterOptions &opts) override
	{
		const Tensors &given = inputs.empty() ? outputs : inputs[0];

		return post(SCATTER, given, opts.timeout, [&](Call &call) {
			const at::Tensor &output = only(outputs);
			bool root = rank_ == root_of(opts);
			auto [out, count] = call.job.output(output);
			Buffers in = root ? call.job.inputs(blocks(inputs, output)) : Buffers();

			call.start(tutti_scatter_list, root ? in.data() : nullptr, out, count,
				   type_of(output), opts.rootRank);
		});
	}

	WorkPtr reduce_scatter(Tensors &outputs, TensorLists &inputs,
			       const c10d::ReduceScatterOptions &opts) override
	{
		return post(REDUCE_SCATTER, outputs, opts.timeout, [&](Call &call) {
			const at::Tensor &output = only(outputs);
			Reduction reduction(opts.reduceOp, output);
			auto [out, count] = call.job.output(output);
			Buffers in = call.job.inputs(blocks(inputs, output), reduction);

			call.start(tutti_reduce_scatter_list, in.data(), out, count,
				   type_of(output), reduction.op);
		});
	}

	WorkPtr _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
				     const c10d::ReduceScatterOptions &opts) override
	{
		return post(REDUCE_SCATTER, {input}, opts.timeout, [&](Call &call) {
			Reduction reduction(opts.reduceOp, input);
			auto [in, out, count] = scattering(
				call.job, output, call.job.output(output), input, reduction);

			call.start(tutti_reduce_scatter, in, out, count, type_of(input),
				   reduction.op);
		});
	}

	WorkPtr reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
						const c10d::ReduceScatterOptions &opts) override
	{
		return post(REDUCE_SCATTER, inputs, opts.timeout, [&](Call &call) {
			Reduction reduction;
			PartsByType parts;

			call.operations = count_types(inputs);
			check_length(outputs.size(), inputs.size(), "the list of outputs");

			Buffers out = call.job.outputs(outputs);
			for (size_t i = 0; i < inputs.size(); i++) {
				reduction = Reduction(opts.reduceOp, inputs[i]);
				parts[type_of(inputs[i])].push_back(scattering(
					call.job, outputs[i], out[i], inputs[i], reduction));
			}
			for (auto &[type, list] : parts)
				call.start(tutti_reduce_scatter_coalesced, list.data(), list.size(),
					   type, reduction.op);
		});
	}

	WorkPtr alltoall(Tensors &outputs, Tensors &inputs,
			 const c10d::AllToAllOptions &opts) override
	{
		return post(ALLTOALL, inputs, opts.timeout, [&](Call &call) {
			check_length(inputs.size(), size_, "the list of inputs");
			check_blocks(inputs, size_, inputs[0]);
			check_blocks(outputs, size_, inputs[0]);

			Buffers out = call.job.outputs(outputs), in = call.job.inputs(inputs);
			call.start(tutti_alltoall_list, in.data(), out.data(), type_of(inputs[0]));
		});
	}

	/* Always the uneven form: one rank's splits can be left out while another's are given. */
	WorkPtr alltoall_base(at::Tensor &output, at::Tensor &input,
			      std::vector<int64_t> &output_splits,
			      std::vector<int64_t> &input_splits,
			      const c10d::AllToAllOptions &opts) override
	{
		return post(ALLTOALL, {input}, opts.timeout, [&](Call &call) {
			check_type(output, input);

			void *out = call.job.output(output).data, *in = call.job.input(input).data;
			call.start(tutti_alltoallv, in, split_counts(input, input_splits).data(),
				   out, split_counts(output, output_splits).data(), type_of(input));
		});
	}

	/* Gloo's messages have no type, and programs rely on that. */
	WorkPtr send(Tensors &tensors, int peer, int tag) override
	{
		return post(SEND, tensors, {}, [&](Call &call) {
			void *in = call.job.input(only(tensors)).data;

			call.start(tutti_send, in, tensors[0].nbytes(), TUTTI_U8, peer, tag);
			call.job.results = tensors;
		});
	}

	WorkPtr recv(Tensors &tensors, int peer, int tag) override
	{
		TORCH_CHECK(peer >= 0, "rank ", peer, " is not in the group");
		return receive(RECV, tensors, peer, tag);
	}

	WorkPtr recvAnysource(Tensors &tensors, int tag) override
	{
		return receive(RECV_ANY, tensors, TUTTI_ANY_SOURCE, tag);
	}

private:
	/* One coalesced operation has one type. */
	using PartsByType = std::map<tutti_type, std::vector<tutti_part>>;

	c10::intrusive_ptr<Work> post_barrier(milliseconds timeout)
	{
		return post(BARRIER, {}, timeout, [&](Call &call) {
			call.job.earlier = unsettled();
			std::erase_if(call.job.earlier, [](const auto &job) {
				return job->role != Role::collective;
			});
			call.start(tutti_barrier);
		});
	}

	std::string barrier_verdict(tutti_future *failed, milliseconds limit, bool all) const
	{
		std::vector<int> late(size_);

		late.resize(tutti_future_culprits(failed, late.data(), late.size()));
		std::sort(late.begin(), late.end());
		if (rank_ != 0)
			return c10::str("Rank ", rank_,
					" successfully reached monitoredBarrier, but received "
					"errors while waiting for send/recv from rank 0");
		if (limit.count() == 0)
			return "Rank 0 timed out in monitoredBarrier after 0 ms";
		if (late.empty())
			return "monitoredBarrier failed";
		return c10::str(all ? "Ranks " + c10::Join(", ", late) : c10::str("Rank ", late[0]),
				" failed to pass monitoredBarrier in ", limit.count(), " ms");
	}

	static size_t count_types(const Tensors &tensors)
	{
		std::set<tutti_type> types;

		for (const at::Tensor &tensor : tensors)
			types.insert(type_of(tensor));
		return types.size();
	}

	/* PyTorch's root has 64 bits, so it is checked before it is narrowed. */
	template <typename RootedOptions> int root_of(const RootedOptions &opts) const
	{
		TORCH_CHECK(opts.rootRank >= 0 && opts.rootRank < size_, "root is ", opts.rootRank,
			    ", and the group has ranks 0 to ", size_ - 1);
		return static_cast<int>(opts.rootRank);
	}

	/* The message may be shorter than the tensor, whose rest then keeps its values. */
	WorkPtr receive(const Label &label, const Tensors &tensors, int peer, int tag)
	{
		auto work = post(label, tensors, {}, [&](Call &call) {
			void *out = call.job.in_place(only(tensors)).data;

			call.start(tutti_recv, out, tensors[0].nbytes(), TUTTI_U8, peer, tag);
		});

		work->subject +=
			" for a message with tag " + std::to_string(tag) + " from " +
			(peer == TUTTI_ANY_SOURCE ? "any rank" : "rank " + std::to_string(peer));
		return work;
	}

	const Tensors &blocks(const TensorLists &lists, const at::Tensor &model) const
	{
		check_length(lists.size(), 1, "the list of tensor lists");
		check_blocks(lists[0], size_, model);
		return lists[0];
	}

	/* One allgather for each list of outputs and each input. */
	void allgather_each(
		Call &call, const Tensors &inputs, size_t lists,
		c10::function_ref<at::Tensor(size_t list, size_t rank, size_t i)> output) const
	{
		size_t n = inputs.size();
		std::vector<Buffers> out(lists * n);
		Buffers in;

		for (size_t list = 0; list < lists; list++) {
			for (int rank = 0; rank < size_; rank++) {
				for (size_t i = 0; i < n; i++) {
					at::Tensor tensor = output(list, rank, i);

					check_type(tensor, inputs[i]);
					out[list * n + i].push_back(call.job.output(tensor));
				}
			}
		}
		for (size_t i = 0; i < out.size(); i++)
			in.push_back(call.job.input(inputs[i % n], {}, out[i][rank_].data));
		for (size_t i = 0; i < out.size(); i++)
			call.start(tutti_allgather_list, in[i].data, in[i].count, out[i].data(),
				   type_of(inputs[i % n]));
	}

	/* In these two, `out` is the memory that the job has for `output`. */

	tutti_part gathering(Job &job, const at::Tensor &output, tutti_buffer out,
			     const at::Tensor &input) const
	{
		check_multiple(output, size_, input);

		char *own_block = static_cast<char *>(out.data) + rank_ * input.nbytes();
		auto [in, count] = job.input(input, {}, own_block);
		return {in, out.data, count};
	}

	tutti_part scattering(Job &job, const at::Tensor &output, tutti_buffer out,
			      const at::Tensor &input, const Reduction &reduction) const
	{
		check_multiple(input, size_, output);
		return {job.input(input, reduction).data, out.data, out.count};
	}

	/* Splits count rows of the first dimension. Without any, the rows are shared equally. */
	std::vector<size_t> split_counts(const at::Tensor &tensor,
					 std::vector<int64_t> splits) const
	{
		int64_t rows = tensor.dim() ? tensor.size(0) : 1, left = rows;
		size_t row = rows ? count_of(tensor) / rows : 0;
		std::vector<size_t> counts;

		if (splits.empty())
			splits.assign(size_, rows / size_);
		check_length(splits.size(), size_, "the list of split sizes");
		for (int64_t split : splits) {
			left = split < 0 || split > left ? -1 : left - split;
			counts.push_back(split * row);
		}
		TORCH_CHECK(left == 0, "a tensor of ", rows, " rows cannot be split into ",
			    c10::IntArrayRef(splits));
		return counts;
	}
};

} // namespace tutti
