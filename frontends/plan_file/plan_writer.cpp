#include <numeric>
#include <set>
#include <unordered_map>

#include "frontends/plan_file/saved_plan.h"

namespace mini_infer {
namespace {

// Spells each dim out as operations on earlier ones.
class DimWriter {
 public:
  DimWriter(const ir::Graph& graph, saved::Plan& plan) : plan_(plan) {
    for (const ir::Value* input : graph.inputs) {
      for (const Dim dim : input->dims) {
        count_ = std::max(count_, last_symbol(dim) + 1);
      }
    }
    atoms_.resize(count_);
    std::iota(atoms_.begin(), atoms_.end(), 0);

    const DimPool& pool = *graph.dims;
    for (int id = count_; id < static_cast<int>(pool.atom_count()); ++id) {
      const DimPool::Atom& atom = pool.atom(id);
      if (atom.op) {
        const int a = index_of(atom.a);
        atoms_.push_back(add(*atom.op, a, index_of(atom.b)));
      } else {
        atoms_.push_back(add(kSavedSymbol, 0, 0));
        plan.mutable_dims()->rbegin()->set_symbol(pool.symbol_name(atom.last_symbol));
      }
    }
  }

  int index_of(Dim dim) {
    const auto key = std::pair(dim.number, dim.expression);
    if (const auto known = written_.find(key); known != written_.end()) {
      return known->second;
    }
    if (is_number(dim)) {
      return written_[key] = add(kSavedNumber, dim.number, 0);
    }

    int sum = index_of(number(0));
    for (const Polynomial::Term& term : dim.expression->polynomial.terms()) {
      int product = index_of(number(term.coefficient));
      for (const int atom : term.atoms) {
        product = add(MI_DIM_MULTIPLY, product, atoms_[atom]);
      }
      sum = add(MI_DIM_ADD, sum, product);
    }
    return written_[key] = sum;
  }

  void write(const std::vector<Dim>& dims, google::protobuf::RepeatedField<int>* indices) {
    for (const Dim dim : dims) {
      indices->Add(index_of(dim));
    }
  }

 private:
  int add(int op, int64_t a, int64_t b) {
    saved::Plan::Dim& dim = *plan_.add_dims();
    dim.set_op(op);
    dim.set_a(a);
    dim.set_b(b);
    return count_++;
  }

  saved::Plan& plan_;
  int count_ = 0;
  std::vector<int> atoms_;
  std::map<std::pair<int64_t, const mi_expression*>, int> written_;
};

class PlanWriter {
 public:
  PlanWriter(const Planning& planning, ArchiveWriter& archive)
      : planning_(planning), archive_(archive), dims_(planning.graph, plan_) {}

  // Before the plugins are chosen, so as to learn which constants they read.
  void add_values() {
    for (const ir::Value* input : planning_.graph.inputs) {
      values_.emplace(input->id, values_.size());
    }
    for (const ir::Graph::Output& output : planning_.graph.outputs) {
      plan_.add_outputs(index_of(output.value));
    }
    for (const ir::Node* node : planning_.graph.nodes()) {
      steps_[node->id] = plan_.steps_size();
      saved::Plan::Step& step = *plan_.add_steps();
      for (ir::Value* input : node->inputs) {
        step.add_inputs(index_of(input));
      }
      for (ir::Value* output : node->outputs) {
        step.add_outputs(index_of(output));
      }
    }
    for (const Guard& guard : planning_.graph.guards) {
      add_guard(guard);
    }
  }

  // Once they are chosen, since that may change a node's precision.
  void add_nodes(const std::vector<Choice>& choices) {
    for (const ir::Node* node : planning_.graph.nodes()) {
      describe(*node, step_of(*node));
    }

    for (const Choice& choice : choices) {
      const Creator& creator = choice.plugin.creator();
      saved::Plan::Step& step = step_of(*choice.node);
      step.set_pack(creator.pack->name);
      step.set_creator(static_cast<int>(&creator - creator.pack->creators.data()));
      step.set_format(choice.format.to_string());
      plugin_steps_.push_back(&step);

      // It may ask for another packing at any run.
      for (const ir::Value* input : choice.node->inputs) {
        if (input != nullptr && input->constant &&
            (creator.table.flags & MI_CREATOR_PACKS_LATE) != 0) {
          *originals_.at(values_.at(input->id)).is_read = true;
        }
      }
    }
  }

  saved::Section finish(const Program& program) {
    auto written = plugin_steps_.begin();
    for (const Step& step : program.steps) {
      if (step.kind == StepInfo::Kind::kOperator) {
        (*written)->set_tactic(step.tactic);
        for (const auto& [size, name] : step.sized_tactics) {
          saved::Plan::SizedTactic& tactic = *(*written)->add_sized_tactics();
          tactic.set_size(size);
          tactic.set_name(name);
        }
        (*written)->set_state(with_context([&] { return step.description; },
                                           [&] { return step.plugin->serialize(); }));
        ++written;
      }
    }

    for (const auto& [key, storage] : program.weights->entries()) {
      add_weights(key, *storage);
    }
    for (auto& [index, original] : originals_) {
      if (!*original.is_read) {
        original.constant.load = nullptr;
      }
      *plan_.mutable_values(index - planning_.graph.inputs.size())->mutable_constant() =
          write_constant(original.constant, archive_);
    }
    return archive_.add(plan_.SerializeAsString());
  }

 private:
  struct Original {
    Constant constant;
    std::shared_ptr<bool> is_read;
  };

  saved::Plan::Step& step_of(const ir::Node& node) {
    return *plan_.mutable_steps(steps_.at(node.id));
  }

  int index_of(ir::Value* value) {
    if (value == nullptr) {
      return -1;
    }
    const auto [entry, is_new] = values_.try_emplace(value->id, values_.size());
    if (!is_new) {
      return entry->second;
    }

    saved::Plan::Value& written = *plan_.add_values();
    written.set_name(value->name);
    if (value->constant) {
      watch(*value, entry->second);
      return entry->second;
    }

    written.set_dtype(static_cast<int>(value->dtype));
    dims_.write(value->dims, written.mutable_dims());
    if (value->boxed_type) {
      written.add_boxed_type(static_cast<int>(value->boxed_type->kind));
      written.add_boxed_type(value->boxed_type->rank);
    }
    if (value->elements) {
      written.set_has_elements(true);
      dims_.write(*value->elements, written.mutable_elements());
    }
    return entry->second;
  }

  // A constant that is read only to be packed need not be in the file a second time.
  void watch(ir::Value& value, int index) {
    const Original& original = originals_[index] = {*value.constant, std::make_shared<bool>()};
    value.unload();
    value.constant->load = [original, &store = planning_.weights] {
      if (!*original.is_read && !store.is_filling()) {
        *original.is_read = true;
      }
      return original.constant.load();
    };
  }

  void add_guard(const Guard& guard) {
    saved::Plan::Guard& written = *plan_.add_guards();
    written.set_relation(guard.relation);
    written.set_a(dims_.index_of(guard.a));
    written.set_b(dims_.index_of(guard.b));
    written.set_message(guard.message);
    written.set_node(guard.node);
  }

  void describe(const ir::Node& node, saved::Plan::Step& step) {
    Node plain{node.name, node.op.domain, node.op.type, node.version};
    for (const auto& [name, field] : node.fields) {
      plain.fields[name] = field->value();
    }
    *step.mutable_node() = write_node(plain, archive_);

    step.set_precision(static_cast<int>(node.precision));
    assign(step.mutable_sources(), node.sources);
    dims_.write(node.late_dims, step.mutable_late_dims());
    dims_.write(node.operations, step.mutable_operations());

    for (size_t port = 0; port < node.quantizations.size(); ++port) {
      saved::Plan::Quantization& written = *step.add_quantizations();
      if (const mi_quantization* each = node.quantizations.at_port(port)) {
        written.set_dtype(each->dtype);
        written.set_axis(each->axis);
        assign(written.mutable_scales(), std::span(each->scales, each->count));
        assign(written.mutable_zero_points(), std::span(each->zero_points, each->count));
      }
    }
    if (node.control) {
      describe(*node.control, *step.mutable_control());
    }
  }

  void describe(const Control& control, saved::Plan::Control& written) {
    written.set_kind(static_cast<int>(control.kind));
    written.set_carried_count(control.carried_count);
    written.set_is_batched(control.is_batched);

    for (const auto& body : control.bodies) {
      Graph graph = body->graph();
      graph.inputs = body->signature();
      *written.add_bodies() = write_graph(graph, archive_);
    }
    for (const auto& [axis, reversed] : control.scanned) {
      written.add_scanned(axis);
      written.add_scanned(reversed ? 1 : 0);
    }
    for (const auto& [axis, reversed] : control.stacked) {
      written.add_stacked(axis);
      written.add_stacked(reversed ? 1 : 0);
    }
  }

  void add_weights(const WeightStore::Key& key, const Storage& storage) {
    // A converter is no node of the graph, and packs again when the plan is loaded.
    if (key.node != -1 && !steps_.contains(key.node)) {
      return;
    }

    saved::Plan::Packed& packed = *plan_.add_weights();
    packed.set_pack(key.pack);
    packed.set_packing(key.packing);
    packed.set_value(key.value != -1 ? values_.at(key.value) : -1);
    packed.set_step(key.node != -1 ? steps_.at(key.node) : -1);
    packed.set_on_device(key.on_device);
    *packed.mutable_data() = archive_.add(
        key.on_device ? download(storage, *planning_.backend) : storage, storage.bytes());
  }

  const Planning& planning_;
  ArchiveWriter& archive_;
  saved::Plan plan_;
  DimWriter dims_;

  // By the ids that values and nodes have in the graph.
  std::unordered_map<int, int> values_;
  std::unordered_map<int, int> steps_;

  std::map<int, Original> originals_;
  std::vector<saved::Plan::Step*> plugin_steps_;
};

void collect_packs(const Program& program, std::set<const Pack*>& packs) {
  for (const Step& step : program.steps) {
    if (step.plugin) {
      packs.insert(step.plugin->creator().pack);
    } else if (step.late) {
      for (const auto& body : step.late->node.control->bodies) {
        if (step.late->node.control->kind != Control::Kind::kRest && body->program().ok()) {
          collect_packs(*body->program().value(), packs);
        }
      }
    }
  }
}

}  // namespace

std::shared_ptr<const Program> plan_and_write(const Graph& model, const Platform& platform,
                                              ArchiveWriter& archive, saved::Index& index) {
  Planner planner(platform);
  planner.optimise(model);

  PlanWriter writer(planner.planning(), archive);
  writer.add_values();
  std::vector<Choice> choices = select_plugins(planner.planning());
  writer.add_nodes(choices);

  std::shared_ptr<const Program> program = planner.finish(model, std::move(choices));
  *index.mutable_plan() = writer.finish(*program);

  std::set<const Pack*> packs;
  collect_packs(*program, packs);
  for (const auto& pack : platform.registry->loaded().packs) {
    if (packs.contains(pack.get())) {
      index.add_pack_names(pack->name);
      index.add_pack_builds(pack->build);
    }
  }
  return program;
}

}  // namespace mini_infer
