// Stands in for Perfetto's two programs, which Debian does not package. The service is Perfetto's own, from the source
// that its SDK carries. Both commands take their sockets from PERFETTO_PRODUCER_SOCK_NAME and
// PERFETTO_CONSUMER_SOCK_NAME, and print "ready" once they are.
//
//   perfetto service               is `traced`. It runs until it is killed.
//   perfetto session CONFIG TRACE  is `perfetto -c CONFIG -o TRACE`. It runs until its standard input ends.

#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <limits>
#include <vector>

// The service's compressor needs these helpers, and the SDK's source leaves out the header that has them.
namespace perfetto {
struct Slice;
namespace packet_compressor {

constexpr size_t kCompressSliceSize = 64 << 10;

// The key and the length that come before the payload of a protobuf field.
struct Preamble {
    std::vector<uint8_t> buf;
    uint32_t size = 0;
};

template <uint32_t field>
Preamble GetPreamble(size_t payload_size) {
    Preamble preamble;
    for (size_t number : {size_t{field << 3 | 2}, payload_size}) {
        for (; number >= 0x80; number >>= 7) {
            preamble.buf.push_back(static_cast<uint8_t>(number | 0x80));
        }
        preamble.buf.push_back(static_cast<uint8_t>(number));
    }
    preamble.size = static_cast<uint32_t>(preamble.buf.size());
    return preamble;
}

Slice PreambleToSlice(const Preamble& preamble);

}  // namespace packet_compressor
}  // namespace perfetto

// The SDK has no header for the service.
#include <perfetto_c.cc>

perfetto::Slice perfetto::packet_compressor::PreambleToSlice(const Preamble& preamble) {
    Slice slice = Slice::Allocate(preamble.size);
    memcpy(slice.own_data(), preamble.buf.data(), preamble.size);
    return slice;
}

namespace {

// A second producer, whose packets surround ours as the CPU's scheduling would.
class Bystander : public perfetto::DataSource<Bystander> {};

// Marks the present moment on Perfetto's default clock, which is CLOCK_BOOTTIME.
void MarkMoment(const char* name) {
    Bystander::Trace([name](Bystander::TraceContext context) {
        {
            auto packet = context.NewTracePacket();
            packet->set_timestamp(static_cast<uint64_t>(perfetto::base::GetBootTimeNs().count()));
            packet->set_timestamp_clock_id(perfetto::protos::pbzero::BUILTIN_CLOCK_BOOTTIME);
            auto* event = packet->set_track_event();
            event->set_type(perfetto::protos::pbzero::TrackEvent::TYPE_INSTANT);
            event->add_categories("bystander");
            event->set_name(name);
        }
        context.Flush();
    });
}

int Fail(const char* reason) {
    std::cerr << reason << std::endl;
    return 1;
}

int RunService() {
    perfetto::base::UnixTaskRunner tasks;
    auto host = perfetto::ServiceIPCHost::CreateInstance(&tasks);
    if (!host->Start(perfetto::GetProducerSocket(), perfetto::GetConsumerSocket())) {
        return Fail("The service cannot listen on its sockets.");
    }
    std::cout << "ready" << std::endl;
    tasks.Run();
    return 0;
}

int RunSession(const char* config_path, const char* trace_path) {
    std::ifstream config_file(config_path, std::ios::binary);
    perfetto::TraceConfig config;
    if (!config_file || !config.ParseFromString(std::string(std::istreambuf_iterator<char>(config_file), {}))) {
        return Fail("The configuration is not a binary TraceConfig.");
    }
    const auto trace = perfetto::base::OpenFile(trace_path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (!trace) {
        return Fail("The trace cannot be created.");
    }

    perfetto::TracingInitArgs arguments;
    arguments.backends = perfetto::kSystemBackend;
    perfetto::Tracing::Initialize(arguments);
    perfetto::DataSourceDescriptor descriptor;
    descriptor.set_name("bystander");
    Bystander::Register(descriptor);

    auto session = perfetto::Tracing::NewTrace(perfetto::kSystemBackend);
    session->Setup(config, config.write_into_file() ? *trace : -1);
    session->StartBlocking();
    // The bystander may register after the session has started.
    for (bool is_on = false; !is_on; perfetto::base::SleepMicroseconds(1000)) {
        Bystander::Trace([&is_on](Bystander::TraceContext) { is_on = true; });
    }
    MarkMoment("session began");
    std::cout << "ready" << std::endl;

    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    MarkMoment("session ends");
    session->FlushBlocking();
    session->StopBlocking();
    if (!config.write_into_file()) {
        const std::vector<char> bytes = session->ReadTraceBlocking();
        if (perfetto::base::WriteAll(*trace, bytes.data(), bytes.size()) != static_cast<ssize_t>(bytes.size())) {
            return Fail("The trace cannot be written.");
        }
    }
    return 0;
}

}  // namespace

int main(int count, char** words) {
    // Without the variables, Perfetto would use the sockets of the machine's own service.
    if (!getenv("PERFETTO_PRODUCER_SOCK_NAME") || !getenv("PERFETTO_CONSUMER_SOCK_NAME")) {
        return Fail("Set PERFETTO_PRODUCER_SOCK_NAME and PERFETTO_CONSUMER_SOCK_NAME.");
    }
    const std::string command = count > 1 ? words[1] : "";
    if (command == "service" && count == 2) {
        return RunService();
    }
    if (command == "session" && count == 4) {
        return RunSession(words[2], words[3]);
    }
    return Fail("Usage: perfetto service, or perfetto session CONFIG TRACE");
}
