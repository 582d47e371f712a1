<abi-corpus version='2.1'>
  <elf-function-symbols>
    <elf-symbol name='tutti_abort' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_agree' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_algorithm_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_all' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allgather' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allgather_coalesced' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allgather_dynamic' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allgather_list' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allgather_multi' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allgatherv' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_alloc' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allreduce' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allreduce_coalesced' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allreduce_multi' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_allreduce_sparse' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_alltoall' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_alltoall_list' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_alltoallv' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_any' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_await' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_barrier' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_batch' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_blas_handle' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_broadcast' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_broadcast_multi' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_call_buffer' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_call_fail' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_call_return' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_complete' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_counters_read' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_count' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_get' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_has_half' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_of' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_set' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_device_synchronize' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_driver_sufficient' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_driver_version' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_dump' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_event_future' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_examine' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_exscan' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_finalize' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_finalize_start' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_free' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_backend' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_count' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_elapsed_ns' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_error' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_gathered' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_kind' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_sequence' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_source' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_sparse' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_future_started_ns' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_gather' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_gather_list' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_gatherv' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_backend' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_check_launches' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_create' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_description' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_join' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_release' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_require_majority' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_runtime' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_set_backend' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_set_description' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_set_timeout' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_shrink' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_split' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_timeout' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_group_translate' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_init' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_init_start' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_kind_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_last_error' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_link_counters_read' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_call' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_collective' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_create' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_free' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_open' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_read' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_shutdown' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_master_write' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_nccl_available' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_nccl_version' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_on_done' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_op_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_op_register' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pending' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pinned_alloc' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pinned_bytes' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pinned_free' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pinned_lock' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pinned_trim' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_pinned_unlock' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_promise' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_quiesce' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_bits' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_initial_seed' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_normal' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_restore' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_save' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_seed' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_seed_from_entropy' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_random_uniform' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_rank' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_recv' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_reduce' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_reduce_multi' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_reduce_scatter' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_reduce_scatter_coalesced' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_reduce_scatter_list' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_reduce_scatterv' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_release' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_retain' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_attach' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_busy' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_confine_callbacks' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_detach' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_dispatch' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_fd' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_runtime_loop' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_scan' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_scatter' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_scatter_list' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_scatterv' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_send' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_serve' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_size' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_status_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_add' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_close' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_compare_set' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_delete' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_get' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_open' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_set' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_store_wait' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_stream_future' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_stream_get' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_stream_set' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_stream_spin' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_stream_synchronize' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_stream_wait' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_test' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_then' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_timer' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_type_name' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_type_size' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_version' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='tutti_wait' version='TUTTI_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='tutti.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='3072' id='353408a6'>
      <subrange length='384' type-id='f0981eeb' id='0c4db0de'/>
    </array-type-def>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <enum-decl name='tutti_backend' id='9a4cf519'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_BACKEND_AUTO' value='0'/>
      <enumerator name='TUTTI_BACKEND_HOST' value='1'/>
      <enumerator name='TUTTI_BACKEND_STAGING' value='2'/>
      <enumerator name='TUTTI_BACKEND_NCCL' value='3'/>
    </enum-decl>
    <enum-decl name='tutti_kind' id='91694581'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_KIND_OTHER' value='0'/>
      <enumerator name='TUTTI_KIND_BARRIER' value='1'/>
      <enumerator name='TUTTI_KIND_ALLREDUCE' value='2'/>
      <enumerator name='TUTTI_KIND_REDUCE' value='3'/>
      <enumerator name='TUTTI_KIND_BROADCAST' value='4'/>
      <enumerator name='TUTTI_KIND_ALLGATHER' value='5'/>
      <enumerator name='TUTTI_KIND_GATHER' value='6'/>
      <enumerator name='TUTTI_KIND_SCATTER' value='7'/>
      <enumerator name='TUTTI_KIND_REDUCE_SCATTER' value='8'/>
      <enumerator name='TUTTI_KIND_ALLTOALL' value='9'/>
      <enumerator name='TUTTI_KIND_ALLGATHER_DYNAMIC' value='10'/>
      <enumerator name='TUTTI_KIND_ALLREDUCE_SPARSE' value='11'/>
      <enumerator name='TUTTI_KIND_GROUP_CREATE' value='12'/>
      <enumerator name='TUTTI_KIND_GROUP_SPLIT' value='13'/>
      <enumerator name='TUTTI_KIND_SEND' value='14'/>
      <enumerator name='TUTTI_KIND_RECV' value='15'/>
      <enumerator name='TUTTI_KIND_BATCH' value='16'/>
      <enumerator name='TUTTI_KIND_AGREE' value='17'/>
      <enumerator name='TUTTI_KIND_GROUP_SHRINK' value='18'/>
      <enumerator name='TUTTI_KIND_SCAN' value='19'/>
      <enumerator name='TUTTI_KIND_EXSCAN' value='20'/>
    </enum-decl>
    <enum-decl name='tutti_log_level' id='1d4c8512'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_LOG_DEFAULT' value='0'/>
      <enumerator name='TUTTI_LOG_OFF' value='1'/>
      <enumerator name='TUTTI_LOG_WARNING' value='2'/>
      <enumerator name='TUTTI_LOG_INFO' value='3'/>
      <enumerator name='TUTTI_LOG_DEBUG' value='4'/>
    </enum-decl>
    <enum-decl name='tutti_loop' id='d0f2f869'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_LOOP_DEFAULT' value='0'/>
      <enumerator name='TUTTI_LOOP_AUTO' value='1'/>
      <enumerator name='TUTTI_LOOP_URING' value='2'/>
      <enumerator name='TUTTI_LOOP_EPOLL' value='3'/>
    </enum-decl>
    <enum-decl name='tutti_op' id='34bfa9b4'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_SUM' value='0'/>
      <enumerator name='TUTTI_PRODUCT' value='1'/>
      <enumerator name='TUTTI_MIN' value='2'/>
      <enumerator name='TUTTI_MAX' value='3'/>
      <enumerator name='TUTTI_AVG' value='4'/>
      <enumerator name='TUTTI_BAND' value='5'/>
      <enumerator name='TUTTI_BOR' value='6'/>
      <enumerator name='TUTTI_BXOR' value='7'/>
      <enumerator name='TUTTI_FIRST_USER_OP' value='256'/>
      <enumerator name='TUTTI_LAST_USER_OP' value='511'/>
    </enum-decl>
    <enum-decl name='tutti_progress' id='3f552234'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_PROGRESS_DEFAULT' value='0'/>
      <enumerator name='TUTTI_PROGRESS_THREAD' value='1'/>
      <enumerator name='TUTTI_PROGRESS_CALLER' value='2'/>
    </enum-decl>
    <enum-decl name='tutti_status' id='77b0b19d'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_OK' value='0'/>
      <enumerator name='TUTTI_PENDING' value='1'/>
      <enumerator name='TUTTI_INVALID' value='2'/>
      <enumerator name='TUTTI_TIMEOUT' value='3'/>
      <enumerator name='TUTTI_ABORTED' value='4'/>
      <enumerator name='TUTTI_MISMATCH' value='5'/>
      <enumerator name='TUTTI_PEER_LOST' value='6'/>
      <enumerator name='TUTTI_NO_MEMORY' value='7'/>
      <enumerator name='TUTTI_UNSUPPORTED' value='8'/>
      <enumerator name='TUTTI_SYSTEM' value='9'/>
    </enum-decl>
    <enum-decl name='tutti_transport' id='b987f550'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_TRANSPORT_DEFAULT' value='0'/>
      <enumerator name='TUTTI_TRANSPORT_AUTO' value='1'/>
      <enumerator name='TUTTI_TRANSPORT_SHM' value='2'/>
      <enumerator name='TUTTI_TRANSPORT_TCP' value='3'/>
      <enumerator name='TUTTI_TRANSPORT_MPI' value='4'/>
    </enum-decl>
    <enum-decl name='tutti_type' id='81398f33'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='TUTTI_F16' value='0'/>
      <enumerator name='TUTTI_BF16' value='1'/>
      <enumerator name='TUTTI_F32' value='2'/>
      <enumerator name='TUTTI_F64' value='3'/>
      <enumerator name='TUTTI_I8' value='4'/>
      <enumerator name='TUTTI_U8' value='5'/>
      <enumerator name='TUTTI_I16' value='6'/>
      <enumerator name='TUTTI_U16' value='7'/>
      <enumerator name='TUTTI_I32' value='8'/>
      <enumerator name='TUTTI_U32' value='9'/>
      <enumerator name='TUTTI_I64' value='10'/>
      <enumerator name='TUTTI_U64' value='11'/>
      <enumerator name='TUTTI_BOOL' value='12'/>
      <enumerator name='TUTTI_RECORD' value='64'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='tutti_adapter' size-in-bits='256' is-struct='yes' visibility='default' id='6c475f91'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='start' type-id='4f31e982' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='keep_alive' type-id='7f8b4dc2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='stop' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_buffer' size-in-bits='128' is-struct='yes' visibility='default' id='4ad9159c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_config' size-in-bits='1408' is-struct='yes' visibility='default' id='85b77dbc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rank' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='world_size' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='master_addr' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='master_port' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='transport' type-id='f1065c1c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='loop' type-id='990510a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='progress' type-id='da46fd30' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='ifname' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='timeout_ms' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='token' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='host_timeout_ms' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='log' type-id='59978ea6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='log_callback' type-id='59b3cc1c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='log_arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='trace' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='job' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='broadcast' type-id='b9214859' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='broadcast_arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='url' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='store' type-id='76e278f3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='address' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='ports' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='mpi_plugin' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='mpi_comm' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_counters' size-in-bits='448' is-struct='yes' visibility='default' id='9eeaad53'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ended' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='failed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='pending' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='elapsed_ns' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_finding' size-in-bits='256' is-struct='yes' visibility='default' id='82dcd66b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='topic' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='fact' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='advice' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='peer' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_function' size-in-bits='192' is-struct='yes' visibility='default' id='49a1c246'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='run' type-id='1e53b965' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_gathered' size-in-bits='192' is-struct='yes' visibility='default' id='e9a81c98'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='counts' type-id='ee21e71c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='total' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_link_counters' size-in-bits='3392' is-struct='yes' visibility='default' id='c93d6db6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='transport' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='connections' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='address' type-id='353408a6' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_member' size-in-bits='128' is-struct='yes' visibility='default' id='b8e7a46c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='in' type-id='96920561' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='out' type-id='96920561' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_message' size-in-bits='320' is-struct='yes' visibility='default' id='a51109d9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='506e41c5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='buffer' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='type' type-id='4d515977' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='peer' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_options' size-in-bits='448' is-struct='yes' visibility='default' id='9dce259c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='timeout_ms' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='after' type-id='19725bb9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='algorithm' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='precise' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='timing' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='stream' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_part' size-in-bits='192' is-struct='yes' visibility='default' id='999fd553'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='in' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='out' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_reduction' size-in-bits='320' is-struct='yes' visibility='default' id='6bc4f7cf'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='combine' type-id='46d04b32' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='record_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='commutative' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_sparse' size-in-bits='384' is-struct='yes' visibility='default' id='a55dcc46'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='sparse_dims' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='dense_dims' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='shape' type-id='ee21e71c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='entries' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='indices' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='values' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='tutti_store_config' size-in-bits='576' is-struct='yes' visibility='default' id='aee8fc82'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='url' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='prefix' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='token' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='timeout_ms' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='serve' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='get' type-id='4dcc3beb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='compare_set' type-id='d141e261' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint32_t' type-id='f0981eec' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='tutti_adapter' type-id='6c475f91' id='070327f6'/>
    <typedef-decl name='tutti_backend' type-id='9a4cf519' id='54b2660d'/>
    <typedef-decl name='tutti_broadcast_callback' type-id='092e79c7' id='99337b3c'/>
    <typedef-decl name='tutti_buffer' type-id='4ad9159c' id='6464cbc5'/>
    <typedef-decl name='tutti_call' type-id='89d713d6' id='3971d15f'/>
    <typedef-decl name='tutti_config' type-id='85b77dbc' id='bf79bdbd'/>
    <typedef-decl name='tutti_counters' type-id='9eeaad53' id='1aac6b76'/>
    <typedef-decl name='tutti_finding' type-id='82dcd66b' id='1d15d044'/>
    <typedef-decl name='tutti_finding_callback' type-id='c214e027' id='21747b22'/>
    <typedef-decl name='tutti_function' type-id='49a1c246' id='2bfdabaf'/>
    <typedef-decl name='tutti_future' type-id='4aeed071' id='7a7bc098'/>
    <typedef-decl name='tutti_gathered' type-id='e9a81c98' id='f4d97e75'/>
    <typedef-decl name='tutti_group' type-id='7eb99b25' id='10d999f6'/>
    <typedef-decl name='tutti_handle' type-id='9c313c2d' id='96920561'/>
    <typedef-decl name='tutti_kind' type-id='91694581' id='506e41c5'/>
    <typedef-decl name='tutti_link_counters' type-id='c93d6db6' id='1eea1d01'/>
    <typedef-decl name='tutti_log_callback' type-id='e4edc0ee' id='3ebd85db'/>
    <typedef-decl name='tutti_log_level' type-id='1d4c8512' id='59978ea6'/>
    <typedef-decl name='tutti_loop' type-id='d0f2f869' id='990510a5'/>
    <typedef-decl name='tutti_master' type-id='f95fb250' id='b8515e55'/>
    <typedef-decl name='tutti_member' type-id='b8e7a46c' id='69288d8d'/>
    <typedef-decl name='tutti_message' type-id='a51109d9' id='b3f66bee'/>
    <typedef-decl name='tutti_op' type-id='34bfa9b4' id='aae56770'/>
    <typedef-decl name='tutti_options' type-id='9dce259c' id='f0b4c26b'/>
    <typedef-decl name='tutti_part' type-id='999fd553' id='8e31e862'/>
    <typedef-decl name='tutti_progress' type-id='3f552234' id='da46fd30'/>
    <typedef-decl name='tutti_reduction' type-id='6bc4f7cf' id='eb3477a0'/>
    <typedef-decl name='tutti_runtime' type-id='5b10d56a' id='e84e14c1'/>
    <typedef-decl name='tutti_sparse' type-id='a55dcc46' id='6e5f8293'/>
    <typedef-decl name='tutti_status' type-id='77b0b19d' id='b62b1299'/>
    <typedef-decl name='tutti_store' type-id='8d5ff3b3' id='d3d9a6e8'/>
    <typedef-decl name='tutti_store_config' type-id='aee8fc82' id='6785c517'/>
    <typedef-decl name='tutti_transport' type-id='b987f550' id='f1065c1c'/>
    <typedef-decl name='tutti_type' type-id='81398f33' id='4d515977'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <pointer-type-def type-id='c894953d' size-in-bits='64' id='d8e6b335'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='95e97e5e' const='yes' id='2448a865'/>
    <pointer-type-def type-id='2448a865' size-in-bits='64' id='6d60f45d'/>
    <qualified-type-def type-id='9da381c4' const='yes' id='f07b7694'/>
    <pointer-type-def type-id='f07b7694' size-in-bits='64' id='505bed1a'/>
    <qualified-type-def type-id='b59d7dce' const='yes' id='d0fa5dde'/>
    <pointer-type-def type-id='d0fa5dde' size-in-bits='64' id='ee21e71c'/>
    <qualified-type-def type-id='070327f6' const='yes' id='31056726'/>
    <pointer-type-def type-id='31056726' size-in-bits='64' id='378137e4'/>
    <qualified-type-def type-id='6464cbc5' const='yes' id='2f643e75'/>
    <pointer-type-def type-id='2f643e75' size-in-bits='64' id='f9ce2f8d'/>
    <qualified-type-def type-id='bf79bdbd' const='yes' id='029c206d'/>
    <pointer-type-def type-id='029c206d' size-in-bits='64' id='62c6cfc5'/>
    <qualified-type-def type-id='1d15d044' const='yes' id='30840394'/>
    <pointer-type-def type-id='30840394' size-in-bits='64' id='1dd1e41a'/>
    <qualified-type-def type-id='2bfdabaf' const='yes' id='3cc16d9f'/>
    <pointer-type-def type-id='3cc16d9f' size-in-bits='64' id='597fb3ef'/>
    <qualified-type-def type-id='7a7bc098' const='yes' id='19c88148'/>
    <pointer-type-def type-id='19c88148' size-in-bits='64' id='f8a3ad46'/>
    <qualified-type-def type-id='f4d97e75' const='yes' id='7ae3d3e5'/>
    <pointer-type-def type-id='7ae3d3e5' size-in-bits='64' id='43a66edd'/>
    <qualified-type-def type-id='10d999f6' const='yes' id='0bfee726'/>
    <pointer-type-def type-id='0bfee726' size-in-bits='64' id='ee45b7e4'/>
    <qualified-type-def type-id='69288d8d' const='yes' id='279b451d'/>
    <pointer-type-def type-id='279b451d' size-in-bits='64' id='906df595'/>
    <qualified-type-def type-id='b3f66bee' const='yes' id='acf4f2fe'/>
    <pointer-type-def type-id='acf4f2fe' size-in-bits='64' id='199a43bc'/>
    <qualified-type-def type-id='f0b4c26b' const='yes' id='920a271b'/>
    <pointer-type-def type-id='920a271b' size-in-bits='64' id='16fbb223'/>
    <qualified-type-def type-id='8e31e862' const='yes' id='842d16b2'/>
    <pointer-type-def type-id='842d16b2' size-in-bits='64' id='aafa9148'/>
    <qualified-type-def type-id='eb3477a0' const='yes' id='f3d77890'/>
    <pointer-type-def type-id='f3d77890' size-in-bits='64' id='96330cce'/>
    <qualified-type-def type-id='e84e14c1' const='yes' id='a7868f31'/>
    <pointer-type-def type-id='a7868f31' size-in-bits='64' id='d3d34781'/>
    <qualified-type-def type-id='6e5f8293' const='yes' id='d60dda43'/>
    <pointer-type-def type-id='d60dda43' size-in-bits='64' id='60ced34b'/>
    <qualified-type-def type-id='6785c517' const='yes' id='e93087c7'/>
    <pointer-type-def type-id='e93087c7' size-in-bits='64' id='0465fa17'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='9da381c4' size-in-bits='64' id='cb785ebf'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='99337b3c' size-in-bits='64' id='b9214859'/>
    <pointer-type-def type-id='3971d15f' size-in-bits='64' id='37258b8c'/>
    <pointer-type-def type-id='1aac6b76' size-in-bits='64' id='dde04f13'/>
    <pointer-type-def type-id='21747b22' size-in-bits='64' id='cdbe11df'/>
    <pointer-type-def type-id='7a7bc098' size-in-bits='64' id='19725bb9'/>
    <pointer-type-def type-id='d653d5fa' size-in-bits='64' id='dd754724'/>
    <qualified-type-def type-id='19725bb9' const='yes' id='f7a0f156'/>
    <pointer-type-def type-id='f7a0f156' size-in-bits='64' id='4e5c2634'/>
    <pointer-type-def type-id='10d999f6' size-in-bits='64' id='9949df35'/>
    <pointer-type-def type-id='9949df35' size-in-bits='64' id='6e4a3dcd'/>
    <pointer-type-def type-id='96920561' size-in-bits='64' id='168f1c5a'/>
    <pointer-type-def type-id='1eea1d01' size-in-bits='64' id='28920d4c'/>
    <pointer-type-def type-id='3ebd85db' size-in-bits='64' id='59b3cc1c'/>
    <pointer-type-def type-id='b8515e55' size-in-bits='64' id='beee0cd6'/>
    <pointer-type-def type-id='beee0cd6' size-in-bits='64' id='8cbe70b4'/>
    <pointer-type-def type-id='aae56770' size-in-bits='64' id='58399895'/>
    <pointer-type-def type-id='e84e14c1' size-in-bits='64' id='05897778'/>
    <pointer-type-def type-id='d3d9a6e8' size-in-bits='64' id='76e278f3'/>
    <pointer-type-def type-id='76e278f3' size-in-bits='64' id='ff843d9b'/>
    <pointer-type-def type-id='d0a38447' size-in-bits='64' id='4dcc3beb'/>
    <pointer-type-def type-id='69d94f6d' size-in-bits='64' id='d141e261'/>
    <pointer-type-def type-id='97b64999' size-in-bits='64' id='1e53b965'/>
    <pointer-type-def type-id='8f92235e' size-in-bits='64' id='90421557'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='54967a88' size-in-bits='64' id='3ac327ba'/>
    <pointer-type-def type-id='c5c76c9c' size-in-bits='64' id='b7f9d8e6'/>
    <pointer-type-def type-id='a45fc9e0' size-in-bits='64' id='7f8b4dc2'/>
    <pointer-type-def type-id='89aa64c0' size-in-bits='64' id='46d04b32'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='2eac4470' size-in-bits='64' id='4f31e982'/>
    <qualified-type-def type-id='eaa32e2f' const='yes' id='83be723c'/>
    <pointer-type-def type-id='83be723c' size-in-bits='64' id='7acd98a2'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='tutti_call' is-struct='yes' visibility='default' is-declaration-only='yes' id='89d713d6'/>
    <class-decl name='tutti_future' is-struct='yes' visibility='default' is-declaration-only='yes' id='4aeed071'/>
    <class-decl name='tutti_group' is-struct='yes' visibility='default' is-declaration-only='yes' id='7eb99b25'/>
    <class-decl name='tutti_master' is-struct='yes' visibility='default' is-declaration-only='yes' id='f95fb250'/>
    <class-decl name='tutti_runtime' is-struct='yes' visibility='default' is-declaration-only='yes' id='5b10d56a'/>
    <class-decl name='tutti_store' is-struct='yes' visibility='default' is-declaration-only='yes' id='8d5ff3b3'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='tutti_last_error' mangled-name='tutti_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_last_error@@TUTTI_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_status_name' mangled-name='tutti_status_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_status_name@@TUTTI_1.0'>
      <parameter type-id='b62b1299'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_type_name' mangled-name='tutti_type_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_type_name@@TUTTI_1.0'>
      <parameter type-id='4d515977'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_op_name' mangled-name='tutti_op_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_op_name@@TUTTI_1.0'>
      <parameter type-id='aae56770'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_kind_name' mangled-name='tutti_kind_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_kind_name@@TUTTI_1.0'>
      <parameter type-id='506e41c5'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_type_size' mangled-name='tutti_type_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_type_size@@TUTTI_1.0'>
      <parameter type-id='4d515977'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='tutti_version' mangled-name='tutti_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_version@@TUTTI_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_runtime_fd' mangled-name='tutti_runtime_fd' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_fd@@TUTTI_1.0'>
      <parameter type-id='05897778'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_runtime_dispatch' mangled-name='tutti_runtime_dispatch' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_dispatch@@TUTTI_1.0'>
      <parameter type-id='05897778'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_runtime_busy' mangled-name='tutti_runtime_busy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_busy@@TUTTI_1.0'>
      <parameter type-id='05897778'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='tutti_runtime_confine_callbacks' mangled-name='tutti_runtime_confine_callbacks' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_confine_callbacks@@TUTTI_1.0'>
      <parameter type-id='05897778'/>
      <parameter type-id='c894953d'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_runtime_attach' mangled-name='tutti_runtime_attach' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_attach@@TUTTI_1.0'>
      <parameter type-id='05897778'/>
      <parameter type-id='378137e4'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_runtime_detach' mangled-name='tutti_runtime_detach' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_detach@@TUTTI_1.0'>
      <parameter type-id='05897778'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_barrier' mangled-name='tutti_barrier' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_barrier@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allreduce' mangled-name='tutti_allreduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allreduce@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_reduce' mangled-name='tutti_reduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_reduce@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_broadcast' mangled-name='tutti_broadcast' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_broadcast@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_scan' mangled-name='tutti_scan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_scan@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_exscan' mangled-name='tutti_exscan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_exscan@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allgather' mangled-name='tutti_allgather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allgather@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_gather' mangled-name='tutti_gather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_gather@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_scatter' mangled-name='tutti_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_scatter@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_reduce_scatter' mangled-name='tutti_reduce_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_reduce_scatter@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_alltoall' mangled-name='tutti_alltoall' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_alltoall@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allgatherv' mangled-name='tutti_allgatherv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allgatherv@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_gatherv' mangled-name='tutti_gatherv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_gatherv@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_scatterv' mangled-name='tutti_scatterv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_scatterv@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_reduce_scatterv' mangled-name='tutti_reduce_scatterv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_reduce_scatterv@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_alltoallv' mangled-name='tutti_alltoallv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_alltoallv@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allgather_list' mangled-name='tutti_allgather_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allgather_list@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='f9ce2f8d'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_gather_list' mangled-name='tutti_gather_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_gather_list@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='f9ce2f8d'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_scatter_list' mangled-name='tutti_scatter_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_scatter_list@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='f9ce2f8d'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_reduce_scatter_list' mangled-name='tutti_reduce_scatter_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_reduce_scatter_list@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='f9ce2f8d'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_alltoall_list' mangled-name='tutti_alltoall_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_alltoall_list@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='f9ce2f8d'/>
      <parameter type-id='f9ce2f8d'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allreduce_coalesced' mangled-name='tutti_allreduce_coalesced' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allreduce_coalesced@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='aafa9148'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allgather_coalesced' mangled-name='tutti_allgather_coalesced' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allgather_coalesced@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='aafa9148'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_reduce_scatter_coalesced' mangled-name='tutti_reduce_scatter_coalesced' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_reduce_scatter_coalesced@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='aafa9148'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allreduce_multi' mangled-name='tutti_allreduce_multi' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allreduce_multi@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='7acd98a2'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_reduce_multi' mangled-name='tutti_reduce_multi' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_reduce_multi@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='7acd98a2'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_broadcast_multi' mangled-name='tutti_broadcast_multi' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_broadcast_multi@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='7acd98a2'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allgather_multi' mangled-name='tutti_allgather_multi' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allgather_multi@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='7acd98a2'/>
      <parameter type-id='7acd98a2'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_allgather_dynamic' mangled-name='tutti_allgather_dynamic' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allgather_dynamic@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_future_gathered' mangled-name='tutti_future_gathered' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_gathered@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='43a66edd'/>
    </function-decl>
    <function-decl name='tutti_allreduce_sparse' mangled-name='tutti_allreduce_sparse' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_allreduce_sparse@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='60ced34b'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_future_sparse' mangled-name='tutti_future_sparse' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_sparse@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='60ced34b'/>
    </function-decl>
    <function-decl name='tutti_op_register' mangled-name='tutti_op_register' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_op_register@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='96330cce'/>
      <parameter type-id='58399895'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_algorithm_name' mangled-name='tutti_algorithm_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_algorithm_name@@TUTTI_1.0'>
      <parameter type-id='506e41c5'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_device_count' mangled-name='tutti_device_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_count@@TUTTI_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_device_name' mangled-name='tutti_device_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_name@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_device_has_half' mangled-name='tutti_device_has_half' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_has_half@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='tutti_nccl_available' mangled-name='tutti_nccl_available' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_nccl_available@@TUTTI_1.0'>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='tutti_nccl_version' mangled-name='tutti_nccl_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_nccl_version@@TUTTI_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_driver_version' mangled-name='tutti_driver_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_driver_version@@TUTTI_1.0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_driver_sufficient' mangled-name='tutti_driver_sufficient' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_driver_sufficient@@TUTTI_1.0'>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='tutti_event_future' mangled-name='tutti_event_future' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_event_future@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_stream_future' mangled-name='tutti_stream_future' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_stream_future@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_stream_wait' mangled-name='tutti_stream_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_stream_wait@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_group_set_backend' mangled-name='tutti_group_set_backend' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_set_backend@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='54b2660d'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_group_backend' mangled-name='tutti_group_backend' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_backend@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <return type-id='54b2660d'/>
    </function-decl>
    <function-decl name='tutti_group_check_launches' mangled-name='tutti_group_check_launches' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_check_launches@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='c894953d'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_future_backend' mangled-name='tutti_future_backend' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_backend@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='54b2660d'/>
    </function-decl>
    <function-decl name='tutti_device_of' mangled-name='tutti_device_of' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_of@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_device_get' mangled-name='tutti_device_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_get@@TUTTI_1.0'>
      <parameter type-id='7292109c'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_device_set' mangled-name='tutti_device_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_set@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_device_synchronize' mangled-name='tutti_device_synchronize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_device_synchronize@@TUTTI_1.0'>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_stream_get' mangled-name='tutti_stream_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_stream_get@@TUTTI_1.0'>
      <parameter type-id='63e171df'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_stream_set' mangled-name='tutti_stream_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_stream_set@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_stream_synchronize' mangled-name='tutti_stream_synchronize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_stream_synchronize@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_stream_spin' mangled-name='tutti_stream_spin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_stream_spin@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_blas_handle' mangled-name='tutti_blas_handle' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_blas_handle@@TUTTI_1.0'>
      <parameter type-id='63e171df'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_pinned_alloc' mangled-name='tutti_pinned_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pinned_alloc@@TUTTI_1.0'>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_pinned_free' mangled-name='tutti_pinned_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pinned_free@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_pinned_trim' mangled-name='tutti_pinned_trim' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pinned_trim@@TUTTI_1.0'>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_pinned_bytes' mangled-name='tutti_pinned_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pinned_bytes@@TUTTI_1.0'>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='tutti_pinned_lock' mangled-name='tutti_pinned_lock' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pinned_lock@@TUTTI_1.0'>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_pinned_unlock' mangled-name='tutti_pinned_unlock' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pinned_unlock@@TUTTI_1.0'>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_seed' mangled-name='tutti_random_seed' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_seed@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_seed_from_entropy' mangled-name='tutti_random_seed_from_entropy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_seed_from_entropy@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_initial_seed' mangled-name='tutti_random_initial_seed' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_initial_seed@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_save' mangled-name='tutti_random_save' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_save@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_restore' mangled-name='tutti_random_restore' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_restore@@TUTTI_1.0'>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_bits' mangled-name='tutti_random_bits' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_bits@@TUTTI_1.0'>
      <parameter type-id='90421557'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_uniform' mangled-name='tutti_random_uniform' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_uniform@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_random_normal' mangled-name='tutti_random_normal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_random_normal@@TUTTI_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_dump' mangled-name='tutti_dump' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_dump@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <parameter type-id='26a90f95'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='tutti_counters_read' mangled-name='tutti_counters_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_counters_read@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <parameter type-id='dde04f13'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_link_counters_read' mangled-name='tutti_link_counters_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_link_counters_read@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='28920d4c'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_open' mangled-name='tutti_store_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_open@@TUTTI_1.0'>
      <parameter type-id='0465fa17'/>
      <parameter type-id='ff843d9b'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_close' mangled-name='tutti_store_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_close@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='tutti_store_get' mangled-name='tutti_store_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_get@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_set' mangled-name='tutti_store_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_set@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_compare_set' mangled-name='tutti_store_compare_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_compare_set@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_add' mangled-name='tutti_store_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_add@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9da381c4'/>
      <parameter type-id='cb785ebf'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_delete' mangled-name='tutti_store_delete' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_delete@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_store_wait' mangled-name='tutti_store_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_store_wait@@TUTTI_1.0'>
      <parameter type-id='76e278f3'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_init' mangled-name='tutti_init' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_init@@TUTTI_1.0'>
      <parameter type-id='62c6cfc5'/>
      <parameter type-id='6e4a3dcd'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_finalize' mangled-name='tutti_finalize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_finalize@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_init_start' mangled-name='tutti_init_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_init_start@@TUTTI_1.0'>
      <parameter type-id='62c6cfc5'/>
      <parameter type-id='6e4a3dcd'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_finalize_start' mangled-name='tutti_finalize_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_finalize_start@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_group_runtime' mangled-name='tutti_group_runtime' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_runtime@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <return type-id='05897778'/>
    </function-decl>
    <function-decl name='tutti_runtime_loop' mangled-name='tutti_runtime_loop' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_runtime_loop@@TUTTI_1.0'>
      <parameter type-id='d3d34781'/>
      <return type-id='990510a5'/>
    </function-decl>
    <function-decl name='tutti_examine' mangled-name='tutti_examine' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_examine@@TUTTI_1.0'>
      <parameter type-id='62c6cfc5'/>
      <parameter type-id='cdbe11df'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='6e4a3dcd'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_test' mangled-name='tutti_test' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_test@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_wait' mangled-name='tutti_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_wait@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='9da381c4'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_await' mangled-name='tutti_await' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_await@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_abort' mangled-name='tutti_abort' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_abort@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='tutti_release' mangled-name='tutti_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_release@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='tutti_retain' mangled-name='tutti_retain' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_retain@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_on_done' mangled-name='tutti_on_done' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_on_done@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='3ac327ba'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_future_error' mangled-name='tutti_future_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_error@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_future_source' mangled-name='tutti_future_source' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_source@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_future_count' mangled-name='tutti_future_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_count@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='tutti_future_kind' mangled-name='tutti_future_kind' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_kind@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='506e41c5'/>
    </function-decl>
    <function-decl name='tutti_future_name' mangled-name='tutti_future_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_name@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_future_sequence' mangled-name='tutti_future_sequence' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_sequence@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='9c313c2d'/>
    </function-decl>
    <function-decl name='tutti_future_started_ns' mangled-name='tutti_future_started_ns' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_started_ns@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='tutti_future_elapsed_ns' mangled-name='tutti_future_elapsed_ns' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_future_elapsed_ns@@TUTTI_1.0'>
      <parameter type-id='f8a3ad46'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='tutti_then' mangled-name='tutti_then' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_then@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='dd754724'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_all' mangled-name='tutti_all' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_all@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='4e5c2634'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_any' mangled-name='tutti_any' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_any@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='4e5c2634'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_timer' mangled-name='tutti_timer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_timer@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='9da381c4'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_promise' mangled-name='tutti_promise' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_promise@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_complete' mangled-name='tutti_complete' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_complete@@TUTTI_1.0'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='b62b1299'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_rank' mangled-name='tutti_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_rank@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_size' mangled-name='tutti_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_size@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_group_translate' mangled-name='tutti_group_translate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_translate@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='ee45b7e4'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='tutti_group_create' mangled-name='tutti_group_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_create@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='6d60f45d'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='6e4a3dcd'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_group_split' mangled-name='tutti_group_split' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_split@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='6e4a3dcd'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_group_join' mangled-name='tutti_group_join' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_join@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='6d60f45d'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='6e4a3dcd'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_group_release' mangled-name='tutti_group_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_release@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='tutti_group_shrink' mangled-name='tutti_group_shrink' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_shrink@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='6e4a3dcd'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_agree' mangled-name='tutti_agree' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_agree@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='d8e6b335'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_group_require_majority' mangled-name='tutti_group_require_majority' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_require_majority@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='c894953d'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_group_name' mangled-name='tutti_group_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_name@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_group_description' mangled-name='tutti_group_description' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_description@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='tutti_group_set_description' mangled-name='tutti_group_set_description' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_set_description@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_group_timeout' mangled-name='tutti_group_timeout' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_timeout@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <return type-id='9da381c4'/>
    </function-decl>
    <function-decl name='tutti_group_set_timeout' mangled-name='tutti_group_set_timeout' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_group_set_timeout@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='9da381c4'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_alloc' mangled-name='tutti_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_alloc@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='tutti_free' mangled-name='tutti_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_free@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='tutti_pending' mangled-name='tutti_pending' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_pending@@TUTTI_1.0'>
      <parameter type-id='ee45b7e4'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='tutti_quiesce' mangled-name='tutti_quiesce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_quiesce@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_send' mangled-name='tutti_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_send@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_recv' mangled-name='tutti_recv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_recv@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_batch' mangled-name='tutti_batch' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_batch@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='199a43bc'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_serve' mangled-name='tutti_serve' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_serve@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='597fb3ef'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_call_return' mangled-name='tutti_call_return' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_call_return@@TUTTI_1.0'>
      <parameter type-id='37258b8c'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_call_fail' mangled-name='tutti_call_fail' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_call_fail@@TUTTI_1.0'>
      <parameter type-id='37258b8c'/>
      <parameter type-id='b62b1299'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_call_buffer' mangled-name='tutti_call_buffer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_call_buffer@@TUTTI_1.0'>
      <parameter type-id='37258b8c'/>
      <parameter type-id='96920561'/>
      <parameter type-id='78c01427'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='tutti_master_open' mangled-name='tutti_master_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_open@@TUTTI_1.0'>
      <parameter type-id='9949df35'/>
      <parameter type-id='8cbe70b4'/>
      <return type-id='b62b1299'/>
    </function-decl>
    <function-decl name='tutti_master_shutdown' mangled-name='tutti_master_shutdown' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_shutdown@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_master_create' mangled-name='tutti_master_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_create@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='168f1c5a'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_master_free' mangled-name='tutti_master_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_free@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='96920561'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_master_write' mangled-name='tutti_master_write' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_write@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='96920561'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_master_read' mangled-name='tutti_master_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_read@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='96920561'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_master_call' mangled-name='tutti_master_call' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_call@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-decl name='tutti_master_collective' mangled-name='tutti_master_collective' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='tutti_master_collective@@TUTTI_1.0'>
      <parameter type-id='beee0cd6'/>
      <parameter type-id='506e41c5'/>
      <parameter type-id='906df595'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='aae56770'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='16fbb223'/>
      <return type-id='19725bb9'/>
    </function-decl>
    <function-type size-in-bits='64' id='d0a38447'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-type>
    <function-type size-in-bits='64' id='69d94f6d'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-type>
    <function-type size-in-bits='64' id='97b64999'>
      <parameter type-id='37258b8c'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='b62b1299'/>
    </function-type>
    <function-type size-in-bits='64' id='092e79c7'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='d653d5fa'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='19725bb9'/>
    </function-type>
    <function-type size-in-bits='64' id='c214e027'>
      <parameter type-id='1dd1e41a'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='e4edc0ee'>
      <parameter type-id='59978ea6'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='54967a88'>
      <parameter type-id='19725bb9'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c5c76c9c'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='a45fc9e0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='c894953d'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='89aa64c0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='4d515977'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='2eac4470'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='05897778'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='eaa32e2f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
