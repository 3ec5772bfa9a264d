#include "chain.h"

#include <algorithm>

#include "float_mode.h"

namespace tapelaws {

// The GIL guards it. It holds no reference, so an array can still be written in place, and can die.
class Chain {
 public:
  void join(Map map, const MapArgs& args, const Array& out, const Array* const* inputs, int count) {
    if (length_ == kMaxChainLength ||
        (length_ && (device_ != &out.device() || dtype_ != out.dtype() || elements_ != out.elements()))) {
      run();
    }
    device_ = &out.device(), dtype_ = out.dtype(), elements_ = out.elements();
    Link& link = links_[length_] = {map, args, {}, {kNone, kNone, kNone}};
    for (int i = 0; i < count; ++i) {
      Member& member = members_[link.in[i] = member_for(*inputs[i])];
      member.is_loaded |= !member.is_written;
      member.last_use = length_;
    }
    Member& member = members_[link.out = member_for(out)];
    member.is_written = true;
    member.last_use = length_++;
  }

  // Whether the chain still has to read the memory of this array, which has died.
  bool keeps(Array::Header* header) noexcept {
    Member& member = *std::find_if(members_, members_ + size_, [&](Member& m) { return m.header == header; });
    member.is_dead = true;
    if (!member.is_loaded) member.header = nullptr;
    return member.is_loaded;
  }

  void run() noexcept {
    if (length_ == 0) return;
    const IeeeMode mode;
    ChainStep steps[kMaxChainLength];
    unsigned taken = 0;  // The blocks of scratch memory that are in use.
    for (int position = 0; position < length_; ++position) steps[position] = step_at(position, taken);
    device_->run_chain(dtype_, steps, length_, elements_);
    length_ = 0;
    for (int size = std::exchange(size_, 0); size--;) {
      const Member& member = members_[size];
      if (member.header) member.header->is_in_chain = false;
      if (member.header && member.is_dead) Array::free(member.header);
    }
  }

 private:
  static constexpr int kNone = ChainStep::kInMemory;

  struct Member {
    Array::Header* header;
    void* address;
    bool is_loaded = false, is_written = false, is_dead = false;
    int first_use = 0, last_use = 0, block = kNone;
  };

  // Its arrays are places among the members.
  struct Link {
    Map map;
    MapArgs args;
    int out, in[kMaxInputs];
  };

  int member_for(const Array& array) {
    Array::Header* const header = array.owner();
    for (int place = 0; header->is_in_chain && place < size_; ++place) {
      if (members_[place].header == header) return place;
    }
    header->is_in_chain = true;
    members_[size_] = {header, header->memory.address};
    members_[size_].first_use = length_;
    return size_++;
  }

  ChainStep step_at(int position, unsigned& taken) {
    const Link& link = links_[position];
    ChainStep step{link.map, link.args, kNone, {kNone, kNone, kNone}, {}};
    for (int i = 0; i < kMaxInputs && link.in[i] != kNone; ++i) {
      Member& member = members_[link.in[i]];
      step.args.in[i] = member.address;
      step.in_block[i] = member.block;
      step.streams[i] =
          member.is_loaded && member.first_use == position && member.header->elements == elements_;
    }
    for (int place : link.in) release_if_last(place, position, place != link.out, taken);
    Member& out = members_[link.out];
    if (out.is_dead && out.block == kNone) taken |= 1u << (out.block = __builtin_ctz(~taken));
    step.args.out = out.address;
    step.out_block = out.block;
    release_if_last(link.out, position, true, taken);
    return step;
  }

  void release_if_last(int place, int position, bool may, unsigned& taken) const {
    if (may && place != kNone && members_[place].last_use == position && members_[place].block != kNone)
      taken &= ~(1u << members_[place].block);
  }

  Device* device_ = nullptr;
  Dtype dtype_ = Dtype::float32;
  Index elements_ = 0;
  int length_ = 0, size_ = 0;
  Link links_[kMaxChainLength];
  Member members_[kMaxChainLength * (kMaxInputs + 1)];
};

namespace {

Chain chain;

}  // namespace

void join_chain(Map map, const MapArgs& args, const Array& out, const Array* const* inputs, int count) {
  chain.join(map, args, out, inputs, count);
}

void Array::run_chain() noexcept { chain.run(); }

bool Array::chain_keeps(Header* header) noexcept { return chain.keeps(header); }

}  // namespace tapelaws
