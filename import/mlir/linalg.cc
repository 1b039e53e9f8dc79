// A linalg.generic is a block. An output that starts the same everywhere gives it its init.

#include <algorithm>

#include "import/mlir/importer.h"
#include "ir/equal.h"

namespace loopwright::mlir {

struct Importer::Generic {
  size_t inputs = 0;
  std::vector<bool> reduces;
  std::vector<std::string_view> maps;  ///< None stands for the identity.

  std::vector<Expr> indices(size_t operand, std::span<const Expr> iterators) const {
    return maps.empty() ? std::vector(iterators.begin(), iterators.end())
                        : apply_map(maps[operand], iterators);
  }

  std::vector<Expr> stand_ins() const {
    std::vector<Expr> vars;
    while (vars.size() < reduces.size()) vars.push_back(Var("d"));
    return vars;
  }

  /// Whether each element of the operand goes with one point of the parallel loops.
  bool is_covered(size_t operand) const {
    const std::vector<Expr> vars = stand_ins();
    std::vector<Expr> parallel;
    for (size_t at = 0; at < vars.size(); ++at) {
      if (!reduces[at]) parallel.push_back(vars[at]);
    }
    return std::ranges::is_permutation(indices(operand, vars), parallel, identical);
  }
};

Importer::Generic Importer::read_generic(const Operation& op) const {
  Generic generic;
  if (op.name == "linalg.map") {
    generic.inputs = op.operands.size() - 1;
    generic.reduces.resize(shaped(op, generic.inputs).shape.size());
    return generic;
  }
  const std::vector<int64_t> counts = parse_integers(source_.attribute(op, "operandSegmentSizes"));
  generic.inputs = counts.empty() ? SIZE_MAX : counts[0];
  for (const std::string_view kind : items_of(inside(source_.attribute(op, "iterator_types"))))
    generic.reduces.push_back(source_.resolved(kind).find("reduction") != std::string_view::npos);
  for (const std::string_view map : items_of(inside(source_.attribute(op, "indexing_maps"))))
    generic.maps.push_back(source_.resolved(map));
  if (generic.inputs >= op.operands.size() || generic.maps.size() != op.operands.size())
    throw Error(ErrorCode::invalid_program, "it needs an output, and a map for each operand");
  return generic;
}

std::vector<Expr> Importer::extents_of(const Operation& op, const Generic& generic) {
  const std::vector<Expr> vars = generic.stand_ins();
  std::vector<Expr> extents(vars.size());
  for (size_t k = op.operands.size(); k-- > 0;) {
    const std::vector<Expr> indices = generic.indices(k, vars);
    const std::vector<Expr>& shape = operand(op, k).shape;
    if (indices.size() != shape.size())
      throw Error(ErrorCode::invalid_program, "a map does not fit its operand's rank");
    for (size_t at = 0; at < indices.size(); ++at) {
      const auto var =
          std::ranges::find_if(vars, [&](const Expr& one) { return one.same_as(indices[at]); });
      if (var == vars.end()) continue;
      Expr& extent = extents[var - vars.begin()];
      if (extent.defined() && !identical(extent, shape[at])) assume(extent == shape[at]);
      if (!extent.defined()) extent = shape[at];
    }
  }
  if (!std::ranges::all_of(extents, &Expr::defined))
    throw Error(ErrorCode::invalid_program, "no operand gives the extent of a loop");
  return extents;
}

Values Importer::generic(const Operation& op) {
  const Generic generic = read_generic(op);
  const std::vector<Expr> extents = extents_of(op, generic);
  if (op.regions.size() != 1 || op.regions[0].operations.empty())
    throw Error(ErrorCode::invalid_program, "it lacks a body");
  const Region& body = op.regions[0];
  const size_t count = op.operands.size();
  const bool reduces = std::ranges::count(generic.reduces, true) > 0;
  const bool on_tensors = !op.results.empty();

  // A fill needs no buffer until something updates it.
  const auto is_scalar = [&](ValueId id) { return !values_.at(id).storage; };
  if (on_tensors && count == 2 && generic.inputs == 1 && !reduces && generic.is_covered(1) &&
      is_scalar(op.operands[0]) && body.operations.size() == 1 && !body.arguments.empty() &&
      body.operations[0].operands == std::vector{body.arguments[0]}) {
    return {uniform(scalar(op, 0), shaped(op, 1).shape)};
  }

  // An output whose old elements are known is not read, but gets a new buffer.
  const auto is_fresh = [&](size_t k) {
    const bool is_read =
        reduces || (k < body.arguments.size() && source_.uses_of(body.arguments[k]) > 0);
    const bool is_lent = !shaped(op, k).window.empty() && is_last_use(shaped(op, k));
    return on_tensors && generic.is_covered(k) &&
           (shaped(op, k).is_uniform() || (!is_read && !is_lent));
  };
  const std::string_view name = source_.written_name(op);
  Values operands;
  for (size_t k = 0; k < count; ++k) {
    const Value& given = k < generic.inputs ? operand(op, k) : shaped(op, k);
    operands.push_back(k < generic.inputs || !on_tensors ? given
                       : is_fresh(k)
                           ? temporary(name, type_of(op.operands[k]).stored(), given.shape)
                           : writable(given));
    if (k >= generic.inputs && !operands.back().buffer.defined())
      throw Error(ErrorCode::invalid_program, "it writes a constant");
  }
  nest(name, extents, generic.reduces, [&](BlockBuilder& block, std::span<const Expr> iterators) {
    const auto store_output = [&](size_t k, const Expr& value) {
      put(operands[k], generic.indices(k, iterators), value);
    };
    block.init([&] {
      for (size_t k = generic.inputs; k < count && reduces; ++k) {
        if (is_fresh(k)) store_output(k, operand(op, k).scalar);
      }
    });
    Values arguments;
    for (size_t k = 0; k < std::min(count, body.arguments.size()); ++k) {
      const bool is_old = k >= generic.inputs && !reduces && is_fresh(k);
      arguments.push_back(
          {(is_old ? operand(op, k) : operands[k]).at(generic.indices(k, iterators))});
    }
    Values yielded = region(op, 0, arguments);
    if (yielded.size() != count - generic.inputs ||
        std::ranges::any_of(yielded, [](const Value& one) { return one.storage != nullptr; }))
      throw Error(ErrorCode::invalid_program, "it must yield a scalar for each output");
    for (Value& value : yielded) {
      if (yielded.size() > 1) value.scalar = builder_.let(fresh("value"), value.scalar, site());
    }
    for (size_t k = generic.inputs; k < count; ++k)
      store_output(k, yielded[k - generic.inputs].scalar);
  });
  return {operands.begin() + static_cast<ptrdiff_t>(generic.inputs), operands.end()};
}

Values Importer::position(const Operation& op) {
  const auto axis = static_cast<size_t>(parse_integer(source_.attribute(op, "dim")));
  if (!iterators_ || axis >= iterators_->size())
    throw Error(ErrorCode::invalid_program, "there is no such loop");
  return {{(*iterators_)[axis]}};
}

}  // namespace loopwright::mlir
