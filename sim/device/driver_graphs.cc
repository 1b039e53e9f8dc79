// The driver's graphs, as far as chains of kernels. A node keeps the values of its arguments.

#include <cstring>
#include <utility>

#include "sim/device/driver.h"

namespace loopwright::sim {

Driver::GraphNode Driver::node_of(const CuKernelNodeParams* params) {
  const CuKernelNodeParams& given = output(params);
  const Kernel& kernel = look_up(kernels_, given.function, "kernel").kernel;
  GraphNode node = {given.function,
                    {{{given.grid[0], given.grid[1], given.grid[2]}},
                     {{given.block[0], given.block[1], given.block[2]}},
                     given.shared_bytes}};
  for (const FrameBytes& place : kernel.program.parameters) {
    const char* value =
        &output(static_cast<const char*>((&output(given.params))[node.values.size()]));
    node.values.emplace_back(value, place.size);
  }
  return node;
}

CuResult Driver::graph_create(CuGraph* graph, unsigned flags) {
  return call(Needs::context, [&] {
    if (flags != 0) refuse(CuResult::invalid_value, "the flags must be 0");
    output(graph) = new_handle<CuGraph>();
    graphs_[id_of(*graph)];
  });
}

CuResult Driver::graph_destroy(CuGraph graph) {
  return call(Needs::context, [&] {
    look_up(graphs_, graph, "graph");
    graphs_.erase(id_of(graph));
  });
}

CuResult Driver::graph_add_kernel_node(CuGraphNode* node, CuGraph graph,
                                       const CuGraphNode* dependencies, size_t count,
                                       const CuKernelNodeParams* params) {
  return call(Needs::context, [&] {
    Graph& chain = look_up(graphs_, graph, "graph");
    if (count != (chain.empty() ? 0 : 1) ||
        (count == 1 && id_of(output(dependencies)) != chain.rbegin()->first)) {
      refuse(CuResult::not_supported, "each node must depend on the one before it, and no other");
    }
    GraphNode added = node_of(params);
    output(node) = new_handle<CuGraphNode>();
    chain[id_of(*node)] = std::move(added);
  });
}

CuResult Driver::graph_instantiate(CuGraphExec* exec, CuGraph graph, CuGraphFlags flags) {
  return call(Needs::context, [&] {
    if (flags != 0) refuse(CuResult::not_supported, "the flags must be 0");
    const Graph& chain = look_up(graphs_, graph, "graph");
    output(exec) = new_handle<CuGraphExec>();
    executable_graphs_[id_of(*exec)] = {id_of(graph), chain};
  });
}

CuResult Driver::graph_exec_destroy(CuGraphExec exec) {
  return call(Needs::context, [&] {
    look_up(executable_graphs_, exec, "executable graph");
    executable_graphs_.erase(id_of(exec));
  });
}

CuResult Driver::graph_exec_kernel_node_set_params(CuGraphExec exec, CuGraphNode node,
                                                   const CuKernelNodeParams* params) {
  return call(Needs::context, [&] {
    auto& [origin, chain] = look_up(executable_graphs_, exec, "executable graph");
    if (!graphs_.contains(origin)) refuse(CuResult::invalid_value, "the node's graph is destroyed");
    look_up(chain, node, "node") = node_of(params);
  });
}

CuResult Driver::graph_launch(CuGraphExec exec, CudaStream stream) {
  return call(Needs::context, [&] {
    ++graph_launches_;
    for (const auto& [handle, node] :
         look_up(executable_graphs_, exec, "executable graph").second) {
      std::vector<const void*> values;
      values.reserve(node.values.size());
      for (const std::string& value : node.values) values.push_back(value.data());
      device_.launch(look_up(kernels_, node.function, "kernel").kernel, node.shape,
                     stream_id(stream), values.data());
    }
  });
}

uint64_t Driver::graph_launches() {
  const std::lock_guard lock(mutex_);
  return graph_launches_;
}

}  // namespace loopwright::sim
