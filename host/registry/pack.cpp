#include "host/registry/pack.h"

#include <bit>

#include "host/core/abi_bridge.h"
#include "host/registry/host_table.h"
#include "host/registry/pack_library.h"
#include "host/registry/script_packs.h"

namespace mini_infer {
namespace {

template <class... Members>
void require_members(const std::string& what, Members... members) {
  if ((!members || ...)) {
    refuse("{} lacks a required name or callback", what);
  }
}

template <class Table>
OperatorName operator_of(const Table& table) {
  return {read_string(table.domain), read_string(table.op_type)};
}

Creator read_creator(const Pack* pack, const mi_creator* creator) {
  const mi_creator table = read_struct(creator);
  require_members("the creator of " + operator_of(table).to_string(), table.op_type, table.device,
                  table.create, table.list_formats, table.enqueue);
  if (pack->accepted.allows(DataType::kString) && read_string(table.device) != "cpu") {
    refuse("its {} accepts strings on {}, but they are only ever on the CPU",
           operator_of(table).to_string(), table.device);
  }
  return {pack, operator_of(table), table.device, table, pack->accepted};
}

void load_script(Pack& pack) {
  ScriptLoader* loader = ScriptLoader::installed();
  if (loader == nullptr) {
    refuse("it is written in Python, so use the Python package, or `python -m mini_infer`");
  }

  const ScriptLoader::Loaded loaded = loader->load(pack.path, kHostTable, pack);
  pack.library = loaded.code;
  pack.manifest.version = loaded.version;
  pack.build = loaded.build;
}

}  // namespace

void Pack::load() {
  if (path.empty() || is_script_pack(path)) {
    load_script(*this);
    return;
  }

  const auto opened = with_subject("it", [&] { return PackLibrary::open(path); });
  library = opened;
  manifest = opened->manifest();
  build = opened->build();
  opened->initialize(kHostTable, *this);
}

void Pack::accept_types(std::span<const mi_dtype> dtypes) {
  accepted = {};
  for (const mi_dtype dtype : dtypes) {
    accepted.add(static_cast<DataType>(dtype));
  }
}

void Pack::add_schema(const mi_schema* schema) {
  const mi_schema table = read_struct(schema);
  Schema copy{this, operator_of(table), table, {}, accepted};
  require_members("the schema of " + copy.op.to_string(), table.op_type, table.infer);

  for (int index = 0; index < table.field_count; ++index) {
    const mi_field field = read_struct(table.fields[index]);
    if (field.name == nullptr || field.type < MI_FIELD_INT || field.type > MI_FIELD_TENSOR) {
      refuse("field {} of {} has no name or no known type", index, copy.op.to_string());
    }

    Schema::FieldSpec& spec = copy.fields[field.name] = {field.type, field.required != 0};
    if (field.data != nullptr) {
      spec.default_value = std::make_shared<StoredField>(field.name, read_field(field));
    }
  }
  schemas.push_back(std::move(copy));
}

void Pack::add_creator(const mi_creator* creator) {
  creators.push_back(read_creator(this, creator));
}

void Pack::add_converter(const mi_creator* creator) {
  converters.push_back(read_creator(this, creator));
}

void Pack::add_rewrite(const mi_rewrite* rewrite) {
  const mi_rewrite table = read_struct(rewrite);
  require_members("a rewrite", table.name, table.op_type, table.apply);
  rewrites.push_back(
      {this, table.name, operator_of(table), read_string(table.device), table, accepted});
}

void Pack::add_layout(const mi_layout* layout) {
  const mi_layout table = read_struct(layout);
  require_members("a layout", table.name, table.byte_size);
  if (!std::has_single_bit(table.alignment) || table.alignment > Allocator::kAlignment) {
    refuse("the alignment of the layout {} must be a power of two, at most {}", table.name,
           Allocator::kAlignment);
  }
  layouts.push_back({table.name, table.alignment, 0, table.byte_size, accepted});
}

void Pack::add_backend(const mi_backend* backend) {
  const mi_backend table = read_struct(backend);
  require_members("a back end", table.device_type, table.open, table.close, table.describe,
                  table.activate, table.allocate, table.deallocate, table.create_stream,
                  table.destroy_stream, table.copy, table.fill, table.synchronize, table.get_handle,
                  table.record_event, table.seconds_between, table.destroy_event);
  if (table.begin_recording != nullptr) {
    require_members("a back end that records", table.end_recording, table.replay,
                    table.destroy_recording);
  }
  if (table.wait_for_native != nullptr) {
    require_members("a back end with native streams", table.make_native_wait);
  }
  if (table.begin_range != nullptr) {
    require_members("a back end with ranges", table.end_range);
  }
  backends.push_back({table.device_type, table});
}

void Pack::add_example(const mi_example* example) {
  const mi_example table = read_struct(example);
  require_members("an example", table.name, table.build);
  examples.push_back({table.name, table});
}

}  // namespace mini_infer
