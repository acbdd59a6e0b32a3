// Registers a device. Its classes have the callbacks of mi_backend as methods, which throw to fail:
//
//   class Device {
//     explicit Device(int id);
//     const char* describe();
//     void activate();
//     void deactivate();  // Optional.
//     void* allocate(mi_memory memory, size_t bytes);
//     void deallocate(mi_memory memory, void* data);
//
//     using Stream = ...;     // Stream(Device&), with the methods below
//     using Event = ...;      // Event(Stream&) queues it; double seconds_since(const Event&)
//     using Recording = ...;  // Recording(Stream&) ends the recording; void replay(Stream&)
//   };
//
//   class Stream {
//     void copy(mi_direction direction, void* destination, const void* source, size_t bytes);
//     void fill(void* destination, uint8_t byte, size_t bytes);
//     void synchronize();
//     void* handle(std::string_view name, int major_version);
//     void begin_recording();
//
//     // Each of these is optional.
//     bool can_record() noexcept;
//     void begin_task(Span<int32_t> earlier_tasks);
//     void wait_for(Stream& other);
//
//     // Each of these pairs is optional.
//     void wait_for_native(void* native);
//     void make_native_wait(void* native);
//
//     void begin_range(const char* name);
//     void end_range();
//
//     bool has_fault() noexcept;
//     void spoil_on_fault(void* data, size_t bytes);
//   };
#pragma once

#include "mini_infer/sdk/pack.h"
#include "mini_infer/sdk/tensor.h"

namespace mini_infer::sdk {

namespace detail {

template <class Stream, class = void>
inline constexpr bool kHasNativeStreams = false;

template <class Stream>
inline constexpr bool kHasNativeStreams<Stream, std::void_t<decltype(&Stream::wait_for_native)>> =
    true;

template <class Stream, class = void>
inline constexpr bool kHasRanges = false;

template <class Stream>
inline constexpr bool kHasRanges<Stream, std::void_t<decltype(&Stream::begin_range)>> = true;

template <class Stream, class = void>
inline constexpr bool kHasFaults = false;

template <class Stream>
inline constexpr bool kHasFaults<Stream, std::void_t<decltype(&Stream::spoil_on_fault)>> = true;

template <class Stream, class = void>
inline constexpr bool kMayNotRecord = false;

template <class Stream>
inline constexpr bool kMayNotRecord<Stream, std::void_t<decltype(&Stream::can_record)>> = true;

template <class Stream, class = void>
inline constexpr bool kHasTasks = false;

template <class Stream>
inline constexpr bool kHasTasks<Stream, std::void_t<decltype(&Stream::begin_task)>> = true;

template <class Stream, class = void>
inline constexpr bool kWaitsForOthers = false;

template <class Stream>
inline constexpr bool kWaitsForOthers<Stream, std::void_t<decltype(&Stream::wait_for)>> = true;

template <class Device, class = void>
inline constexpr bool kDeactivates = false;

template <class Device>
inline constexpr bool kDeactivates<Device, std::void_t<decltype(&Device::deactivate)>> = true;

}  // namespace detail

// Fills an mi_backend from a Device class. REGISTER_BACKEND makes one.
template <class Device>
class BackendRegistration : public Registration {
 public:
  explicit BackendRegistration(const char* device_type) : device_type_(device_type) {}

  void submit(mi_registrar* registrar) override {
    mi_backend backend{};
    backend.struct_size = sizeof(backend);
    backend.device_type = device_type_;
    add_device(backend);
    add_stream(backend);
    add_event(backend);
    add_recording(backend);
    add_optional(backend);

    const auto& api = detail::extension<mi_backend_api>(MI_EXT_BACKEND, MI_EXT_BACKEND_VERSION);
    detail::check(api.register_backend(registrar, &backend));
  }

 private:
  using Stream = typename Device::Stream;
  using Event = typename Device::Event;
  using Recording = typename Device::Recording;

  template <class T>
  static T& as(void* object) {
    return *static_cast<T*>(object);
  }

  template <class T>
  static void destroy(void* object) {
    delete static_cast<T*>(object);
  }

  template <class T, class Owner>
  static mi_status create(void* owner, void** object) {
    return detail::guarded([&] { *object = new T(as<Owner>(owner)); });
  }

  template <class T, auto kMethod, class... Arguments>
  static mi_status forward(void* object, Arguments... arguments) {
    return detail::guarded([&] { (as<T>(object).*kMethod)(arguments...); });
  }

  static void add_device(mi_backend& backend) {
    backend.open = [](int32_t id, void** device) {
      return detail::guarded([&] { *device = new Device(id); });
    };
    backend.close = destroy<Device>;
    backend.describe = [](void* device) { return as<Device>(device).describe(); };
    backend.activate = forward<Device, &Device::activate>;
    backend.allocate = [](void* device, mi_memory memory, uint64_t bytes, void** data) {
      return detail::guarded([&] { *data = as<Device>(device).allocate(memory, bytes); });
    };
    backend.deallocate = [](void* device, mi_memory memory, void* data) {
      forward<Device, &Device::deallocate>(device, memory, data);
    };
  }

  static void add_stream(mi_backend& backend) {
    backend.create_stream = create<Stream, Device>;
    backend.destroy_stream = destroy<Stream>;
    backend.copy = forward<Stream, &Stream::copy>;
    backend.fill = forward<Stream, &Stream::fill>;
    backend.synchronize = forward<Stream, &Stream::synchronize>;
    backend.get_handle = [](void* stream, const char* name, int32_t major_version, void** handle) {
      return detail::guarded([&] { *handle = as<Stream>(stream).handle(name, major_version); });
    };
  }

  static void add_event(mi_backend& backend) {
    backend.record_event = create<Event, Stream>;
    backend.seconds_between = [](void* start, void* stop, double* seconds) {
      return detail::guarded([&] { *seconds = as<Event>(stop).seconds_since(as<Event>(start)); });
    };
    backend.destroy_event = destroy<Event>;
  }

  static void add_recording(mi_backend& backend) {
    backend.begin_recording = forward<Stream, &Stream::begin_recording>;
    backend.end_recording = create<Recording, Stream>;
    backend.replay = [](void* stream, void* recording) {
      return detail::guarded([&] { as<Recording>(recording).replay(as<Stream>(stream)); });
    };
    backend.destroy_recording = destroy<Recording>;
  }

  static void add_optional([[maybe_unused]] mi_backend& backend) {
    if constexpr (detail::kHasNativeStreams<Stream>) {
      backend.wait_for_native = forward<Stream, &Stream::wait_for_native>;
      backend.make_native_wait = forward<Stream, &Stream::make_native_wait>;
    }
    if constexpr (detail::kHasRanges<Stream>) {
      backend.begin_range = [](void* stream, const char* name) {
        forward<Stream, &Stream::begin_range>(stream, name);
      };
      backend.end_range = [](void* stream) { forward<Stream, &Stream::end_range>(stream); };
    }
    if constexpr (detail::kMayNotRecord<Stream>) {
      backend.can_record = [](void* stream) -> int32_t { return as<Stream>(stream).can_record(); };
    }
    if constexpr (detail::kDeactivates<Device>) {
      backend.deactivate = [](void* device) { forward<Device, &Device::deactivate>(device); };
    }
    if constexpr (detail::kHasFaults<Stream>) {
      backend.has_fault = [](void* stream) -> int32_t { return as<Stream>(stream).has_fault(); };
      backend.spoil_on_fault = forward<Stream, &Stream::spoil_on_fault>;
    }
    if constexpr (detail::kHasTasks<Stream>) {
      backend.begin_task = [](void* stream, int32_t count, const int32_t* earlier_tasks) {
        const Span<int32_t> tasks(earlier_tasks, static_cast<size_t>(count));
        return forward<Stream, &Stream::begin_task>(stream, tasks);
      };
    }
    if constexpr (detail::kWaitsForOthers<Stream>) {
      backend.wait_for_stream = [](void* stream, void* other) {
        return detail::guarded([&] { as<Stream>(stream).wait_for(as<Stream>(other)); });
      };
    }
  }

  const char* device_type_;
};

}  // namespace mini_infer::sdk

#define REGISTER_BACKEND(Device, device_type)                     \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::detail::add_registration< \
      ::mini_infer::sdk::BackendRegistration<Device>>(device_type)
