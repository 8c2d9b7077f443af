// Experior for C++17: the interface of experior.h, whose comments apply here too, with owning handles and lambdas.
//
// - Every call returns a Result. Test it, or call value(), which throws Error if the call failed. Under
//   -fno-exceptions, value() prints the message and aborts instead.
// - Handles move and never copy. One that is empty, or was moved from, fails every call.
// - Specs and options are the C structs, zeroed. Views (Span, Observation, Step) own nothing.
// - The header allocates only to keep a simulator's lambdas, and in save().

#ifndef EXPERIOR_HPP
#define EXPERIOR_HPP

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "experior.h"

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define EXPERIOR_EXCEPTIONS
#endif

namespace experior {

// ---- Results ----

class Error : public std::exception {
public:
    explicit Error(const experior_error &error) noexcept : error_(error) {}
    experior_status status() const noexcept { return error_.status; }
    const char *what() const noexcept override { return error_.message; }

private:
    experior_error error_;
};

namespace detail {

// What a callback on this thread threw, until the call that it failed reports it.
#ifdef __GNUC__
[[gnu::visibility("hidden")]]  // An exported variable would keep a plugin from being unloaded.
#endif
inline char *thrown() noexcept {
    static thread_local char text[EXPERIOR_MESSAGE_SIZE];
    return text;
}

// Appends as much as fits, without cutting a UTF-8 character.
inline void append(char *message, const char *text) noexcept {
    const size_t used = std::char_traits<char>::length(message), room = EXPERIOR_MESSAGE_SIZE - 1 - used;
    size_t len = std::char_traits<char>::length(text);
    while (len > room || (len > 0 && (text[len] & 0xc0) == 0x80)) --len;
    std::char_traits<char>::copy(message + used, text, len);
    message[used + len] = '\0';
}

inline experior_status refuse(const char *cause, experior_error *error) noexcept {
    *error->message = '\0';
    append(error->message, cause);
    return EXPERIOR_INVALID_ARGUMENT;
}

}  // namespace detail

template <class T = void>
class Result;

// Success, or a status and a message.
template <>
class [[nodiscard]] Result<void> {
public:
    // Calls an export, adding its last argument.
    template <class Export, class... Arguments>
    Result(std::in_place_t, Export call, Arguments... arguments) noexcept {
        run(call, arguments...);
    }

    explicit operator bool() const noexcept { return error_.status == EXPERIOR_OK; }
    experior_status status() const noexcept { return error_.status; }
    const char *message() const noexcept { return *this ? "" : error_.message; }

    void value() const {
        if (*this) return;
#ifdef EXPERIOR_EXCEPTIONS
        throw Error(error_);
#else
        std::fprintf(stderr, "experior: %s\n", error_.message);
        std::abort();
#endif
    }

protected:
    Result() noexcept {}

    template <class Export, class... Arguments>
    void run(Export call, Arguments... arguments) noexcept {
        error_.status = call(arguments..., &error_);
        if (*this) return;
        detail::append(error_.message, detail::thrown());
        *detail::thrown() = '\0';
    }

private:
    experior_error error_;
};

// A value, or a status and a message.
template <class T>
class [[nodiscard]] Result : public Result<void> {
public:
    // Calls `fill(value, error)`, which returns a status.
    template <class Fill>
    Result(std::in_place_t, Fill fill) noexcept {
        run([&](experior_error *error) { return fill(value_, error); });
    }

    T &value() & { return Result<void>::value(), value_; }
    const T &value() const & { return Result<void>::value(), value_; }
    T value() && { return Result<void>::value(), std::move(value_); }

private:
    T value_{};
};

// ---- Views, specs and options ----

// An array that someone else owns: a C array, std::array, std::vector, std::span, or a pointer and a length.
template <class T>
class Span {
public:
    constexpr Span() noexcept = default;
    constexpr Span(T *data, size_t size) noexcept : data_(data), size_(size) {}
    template <class Array, class Item = std::remove_pointer_t<decltype(std::data(std::declval<Array &>()))>,
              class = std::enable_if_t<std::is_convertible_v<Item (*)[], T (*)[]>>>
    constexpr Span(Array &&array) noexcept : Span(std::data(array), static_cast<size_t>(std::size(array))) {}

    constexpr T *data() const noexcept { return data_; }
    constexpr size_t size() const noexcept { return size_; }
    constexpr T *begin() const noexcept { return data_; }
    constexpr T *end() const noexcept { return data_ + size_; }
    constexpr T &operator[](size_t index) const noexcept { return data_[index]; }

private:
    T *data_ = nullptr;
    size_t size_ = 0;
};

// A file's name: a C string, a std::string or, where its characters are bytes, a std::filesystem::path.
struct Path {
    Path(const char *name) noexcept : text(name) {}
    template <class Name, class = decltype(std::declval<const Name &>().c_str())>
    Path(const Name &name) noexcept : text(name.c_str()) {}
    const char *text;
};

// A C struct with its `size` set and all else at its default.
template <class Raw>
struct Sized : Raw {
    Sized() noexcept : Raw{} { this->size = sizeof(Raw); }
};

using BanditSpec = Sized<experior_bandit_spec>;
using CandidatesSpec = Sized<experior_candidates_spec>;
using LinearSpec = Sized<experior_linear_spec>;
using NeuralSpec = Sized<experior_neural_spec>;
using SimulatorSpec = Sized<experior_simulator_spec>;
using TabularSpec = Sized<experior_tabular_spec>;
using DemoArrays = Sized<experior_demo_arrays>;
using FitOptions = Sized<experior_fit_options>;
using AgentOptions = Sized<experior_agent_options>;
using Shape = Sized<experior_shape>;
using FitReport = Sized<experior_fit_report>;
using PosteriorReport = Sized<experior_posterior_report>;

// The default is a bandit's: nothing, with all actions allowed.
struct Observation : Sized<experior_observation> {
    Observation() noexcept = default;
    explicit Observation(Span<const double> seen, size_t at = 0, Span<const uint8_t> allowed = {}) noexcept {
        values = seen.data(), len = seen.size(), time = at, mask = allowed.data(), mask_len = allowed.size();
    }
};

// Set `terminated`, `truncated` and `expert_choice` afterwards, where they apply.
struct Step : Sized<experior_step> {
    Step() noexcept = default;
    Step(uint32_t arm, double paid) noexcept : Step(nullptr, arm, paid) {}
    Step(const experior_observation *seen, uint32_t taken, double paid,
         const experior_observation *next = nullptr) noexcept {
        observation = seen, action = taken, reward = paid, next_observation = next;
    }
    Step(const experior_observation *seen, Span<const double> taken, double paid,
         const experior_observation *next = nullptr) noexcept
        : Step(seen, 0, paid, next) {
        continuous_action = taken.data(), continuous_action_len = taken.size();
    }
};

static_assert(sizeof(Step) == sizeof(experior_step), "an array of steps is passed as it is");

// ---- Callbacks ----

using Context = Span<const double>;

// A batch of contexts, one after another.
template <class T>
class Batch {
public:
    Batch(T *values, size_t count, size_t context_len) noexcept : values_(values), count_(count), len_(context_len) {}
    size_t size() const noexcept { return count_; }
    Span<T> operator[](size_t index) const noexcept { return {values_ + index * len_, len_}; }
    Span<T> values() const noexcept { return {values_, count_ * len_}; }

private:
    T *values_;
    size_t count_, len_;
};

using Contexts = Batch<const double>;

namespace detail {

// Runs a user's function for the library: 0 unless it returns false or throws.
template <class Function, class... Arguments>
int32_t shielded(Function &function, Arguments... arguments) noexcept {
    using Returned = std::invoke_result_t<Function &, Arguments &...>;
    static_assert(std::is_void_v<Returned> || std::is_same_v<Returned, bool>,
                  "a callback returns nothing, or true on success; for one that returns a number, see per_context");
#ifdef EXPERIOR_EXCEPTIONS
    try {
#endif
        if constexpr (std::is_void_v<Returned>) {
            return function(arguments...), 0;
        } else {
            return !function(arguments...);
        }
#ifdef EXPERIOR_EXCEPTIONS
    } catch (const std::exception &exception) {
        append(thrown(), ", having thrown: ");
        append(thrown(), exception.what());
    } catch (...) {
        append(thrown(), ", having thrown");
    }
    return 1;
#endif
}

}  // namespace detail

// Owns a lambda, which need not be copyable. It fails the library's call by returning false or by throwing.
template <class... Arguments>
class Callback {
public:
    Callback() noexcept = default;
    template <class Function, class = std::enable_if_t<std::is_invocable_v<Function &, Arguments &...>>>
    Callback(Function function)
        : function_(new Function(std::move(function)), [](void *owned) { delete static_cast<Function *>(owned); }),
          call_([](void *owned, Arguments... arguments) {
              return detail::shielded(*static_cast<Function *>(owned), arguments...);
          }) {}

    explicit operator bool() const noexcept { return function_ != nullptr; }
    int32_t operator()(Arguments... arguments) const noexcept {
        return *this ? call_(function_.get(), arguments...) : -1;
    }

private:
    std::unique_ptr<void, void (*)(void *)> function_{nullptr, nullptr};
    int32_t (*call_)(void *, Arguments...) = nullptr;
};

// The callbacks of experior_simulator_spec. Each fills in its last argument.
struct Simulator {
    Callback<uint64_t, Batch<double>> draw_reference;
    Callback<Contexts, Span<double>> score_reference;
    Callback<Contexts, const experior_step &, Span<double>> score_step;
    Callback<Contexts, const experior_observation &, Span<double>> action_values;
    Callback<Contexts, Span<const experior_step>, double, Span<double>> score_demonstration;
    Callback<Contexts, const experior_step &, Span<double>> score_transition;
};

namespace detail {

template <class Function>
struct PerContext {
    Function function;

    void operator()(Contexts contexts, Span<double> scores) { each(contexts, scores); }
    void operator()(Contexts contexts, const experior_step &step, Span<double> scores) { each(contexts, scores, step); }
    void operator()(Contexts contexts, Span<const experior_step> steps, double beta, Span<double> scores) {
        each(contexts, scores, steps, beta);
    }
    void operator()(Contexts contexts, const experior_observation &observation, Span<double> values) {
        const size_t actions = values.size() / contexts.size();
        for (size_t index = 0; index < contexts.size(); ++index) {
            for (uint32_t action = 0; action < actions; ++action) {
                values[index * actions + action] = function(contexts[index], observation, action);
            }
        }
    }

    template <class... Arguments>
    void each(Contexts contexts, Span<double> scores, const Arguments &...arguments) {
        for (size_t at = 0; at < contexts.size(); ++at) scores[at] = function(contexts[at], arguments...);
    }
};

// A simulator as the `user_data` of C callbacks.
struct Attached {
    Simulator simulator;
    size_t context_len, actions;

    static const Attached &from(void *data) noexcept { return *static_cast<Attached *>(data); }
    static void destroy(void *data) noexcept { delete static_cast<Attached *>(data); }

    static int32_t draw_reference(void *data, uint64_t seed, double *contexts, size_t count) noexcept {
        return from(data).simulator.draw_reference(seed, {contexts, count, from(data).context_len});
    }
    static int32_t score_reference(void *data, const double *contexts, size_t count, double *scores) noexcept {
        return from(data).simulator.score_reference({contexts, count, from(data).context_len}, {scores, count});
    }
    template <auto member>
    static int32_t score(void *data, const double *contexts, size_t count, const experior_step *step,
                         double *scores) noexcept {
        return (from(data).simulator.*member)({contexts, count, from(data).context_len}, *step, {scores, count});
    }
    static int32_t action_values(void *data, const double *contexts, size_t count, const experior_observation *seen,
                                 double *values) noexcept {
        const Attached &self = from(data);
        return self.simulator.action_values({contexts, count, self.context_len}, *seen, {values, count * self.actions});
    }
    static int32_t score_demonstration(void *data, const double *contexts, size_t count, const experior_step *steps,
                                       size_t len, double beta, double *scores) noexcept {
        const Attached &self = from(data);
        return self.simulator.score_demonstration({contexts, count, self.context_len}, {steps, len}, beta,
                                                  {scores, count});
    }
};

}  // namespace detail

// Makes a callback from a function of one context, which takes the callback's other inputs and returns its result.
// For `action_values` it takes the context, the observation and an action.
template <class Function>
detail::PerContext<Function> per_context(Function function) {
    return {std::move(function)};
}

// ---- Handles ----

template <class Raw, void (*free_raw)(Raw *)>
class Handle {
public:
    Handle() noexcept = default;
    // Takes over a handle from the C interface.
    explicit Handle(Raw *raw) noexcept : raw_(raw) {}

    explicit operator bool() const noexcept { return raw_ != nullptr; }
    Raw *get() const noexcept { return raw_.get(); }
    Raw *release() noexcept { return raw_.release(); }

protected:
    // Calls an export on this handle.
    template <class Export, class... Arguments>
    Result<> call(Export function, Arguments... arguments) const noexcept {
        return {std::in_place, function, get(), arguments...};
    }

    // The same, for an export whose last output is a T.
    template <class T, class Export, class... Arguments>
    Result<T> ask(Export function, Arguments... arguments) const noexcept {
        return {std::in_place,
                [&](T &answer, experior_error *error) { return function(get(), arguments..., &answer, error); }};
    }

    // The same, for an export that fills in two arrays of one length.
    template <class Export>
    Result<> fill_both(Export function, Span<double> means, Span<double> deviations) const noexcept {
        if (means.size() == deviations.size()) return call(function, means.data(), deviations.data(), means.size());
        return {std::in_place, detail::refuse, "means and deviations differ in length"};
    }

    // Calls an export whose last output is a new handle.
    template <class Made, class Export, class... Arguments>
    static Result<Made> make(Export function, Arguments... arguments) noexcept {
        return {std::in_place, [&](Made &made, experior_error *error) {
                    decltype(made.get()) raw = nullptr;
                    const experior_status status = function(arguments..., &raw, error);
                    made = Made(raw);
                    return status;
                }};
    }

    template <class Export>
    Result<std::vector<uint8_t>> saved_by(Export save) const {
        size_t len = 0;
        save(get(), nullptr, 0, &len, nullptr);  // A failure comes again below.
        std::vector<uint8_t> bytes(len);
        return {std::in_place, [&](std::vector<uint8_t> &saved, experior_error *error) {
                    saved.swap(bytes);
                    return save(get(), saved.data(), saved.size(), &len, error);
                }};
    }

private:
    struct Free {
        void operator()(Raw *raw) const noexcept { free_raw(raw); }
    };
    std::unique_ptr<Raw, Free> raw_;
};

inline const char *version() noexcept { return experior_version(); }

class Model : public Handle<experior_model, experior_model_free> {
public:
    using Handle::Handle;

    static Result<Model> bandit(const BanditSpec &spec) { return make<Model>(experior_model_bandit, &spec); }
    static Result<Model> linear(const LinearSpec &spec) { return make<Model>(experior_model_linear, &spec); }
    static Result<Model> neural(const NeuralSpec &spec) { return make<Model>(experior_model_neural, &spec); }
    static Result<Model> tabular(const TabularSpec &spec) { return make<Model>(experior_model_tabular, &spec); }
    static Result<Model> candidates(const CandidatesSpec &spec) {
        return make<Model>(experior_model_candidates, &spec);
    }

    // With the C callbacks in `spec`.
    static Result<Model> simulator(const SimulatorSpec &spec) { return make<Model>(experior_model_simulator, &spec); }

    // With lambdas, which live until the model and all that was made from it are gone.
    static Result<Model> simulator(SimulatorSpec spec, Simulator lambdas) {
        using detail::Attached;
        spec.draw_reference = lambdas.draw_reference ? Attached::draw_reference : nullptr;
        spec.score_reference = lambdas.score_reference ? Attached::score_reference : nullptr;
        spec.score_step = lambdas.score_step ? &Attached::score<&Simulator::score_step> : nullptr;
        spec.action_values = lambdas.action_values ? Attached::action_values : nullptr;
        spec.score_demonstration = lambdas.score_demonstration ? Attached::score_demonstration : nullptr;
        spec.score_transition = lambdas.score_transition ? &Attached::score<&Simulator::score_transition> : nullptr;
        spec.user_data = new Attached{std::move(lambdas), spec.context_len, spec.actions};
        spec.destroy = Attached::destroy;
        Result<Model> model = simulator(spec);
        if (!model) spec.destroy(spec.user_data);
        return model;
    }

    Result<Shape> shape() const { return ask<Shape>(experior_model_shape); }
    Result<size_t> memory() const { return ask<size_t>(experior_model_memory); }
    Result<size_t> candidate_count() const { return ask<size_t>(experior_model_candidate_count); }
    Result<size_t> particle_count() const { return ask<size_t>(experior_model_particle_count); }
};

class Demos : public Handle<experior_demos, experior_demos_free> {
public:
    using Handle::Handle;

    static Result<Demos> from_arrays(const Model &model, const DemoArrays &arrays) {
        return make<Demos>(experior_demos_from_arrays, model.get(), &arrays);
    }
    static Result<Demos> read_csv(const Model &model, Path path) {
        return make<Demos>(experior_demos_read_csv, model.get(), path.text);
    }

    Result<size_t> count() const { return ask<size_t>(experior_demos_count); }
    Result<size_t> memory() const { return ask<size_t>(experior_demos_memory); }
};

class Prior : public Handle<experior_prior, experior_prior_free> {
public:
    using Handle::Handle;

    static Result<Prior> reference(const Model &model) {
        return make<Prior>(experior_fit_prior, model.get(), nullptr, nullptr);
    }

    static Result<Prior> fit(const Model &model, const Demos &demos, const FitOptions &options = {}) {
        // The export would take an empty handle as a wish for the reference prior.
        if (!demos) return {std::in_place, [](Prior &, auto *error) { return detail::refuse("demos is NULL", error); }};
        return make<Prior>(experior_fit_prior, model.get(), demos.get(), &options);
    }

    // `progress` is told the fraction done. It cancels the fit by returning false or by throwing.
    template <class Progress>
    static Result<Prior> fit(const Model &model, const Demos &demos, FitOptions options, Progress progress) {
        options.user_data = &progress;
        options.progress = [](void *data, double fraction) {
            return detail::shielded(*static_cast<Progress *>(data), fraction);
        };
        return fit(model, demos, options);
    }

    // Only a simulator's prior needs `model`.
    static Result<Prior> load(Span<const uint8_t> bytes, const Model &model = {}) {
        return make<Prior>(experior_prior_load, bytes.data(), bytes.size(), model.get());
    }
    static Result<Prior> load_file(Path path, const Model &model = {}) {
        return make<Prior>(experior_prior_load_file, path.text, model.get());
    }
    Result<std::vector<uint8_t>> save() const { return saved_by(experior_prior_save); }
    // Gives the bytes used; for an empty buffer, those needed.
    Result<size_t> save(Span<uint8_t> buffer) const {
        return ask<size_t>(experior_prior_save, buffer.data(), buffer.size());
    }
    Result<> save_file(Path path) const { return call(experior_prior_save_file, path.text); }

    Result<FitReport> report() const { return ask<FitReport>(experior_prior_report); }
    Result<double> score(const Demos &demos) const { return ask<double>(experior_prior_score, demos.get()); }
    Result<Model> model() const { return make<Model>(experior_prior_model, get()); }
    Result<size_t> memory() const { return ask<size_t>(experior_prior_memory); }

    Result<> candidate_weights(Span<double> weights) const {
        return call(experior_prior_candidate_weights, weights.data(), weights.size());
    }
    Result<size_t> component_count() const { return ask<size_t>(experior_prior_component_count); }
    Result<> component(size_t index, double &weight, Span<double> mean, Span<double> covariance) const {
        return call(experior_prior_component, index, &weight, mean.data(), mean.size(), covariance.data(),
                    covariance.size());
    }
    Result<> linear_standard_errors(Span<double> means, Span<double> deviations) const {
        return fill_both(experior_prior_standard_errors, means, deviations);
    }
};

class Agent;

class Policy : public Handle<experior_policy, experior_policy_free> {
public:
    using Handle::Handle;

    static Result<Policy> create(const Agent &agent);

    Result<uint32_t> act() { return ask<uint32_t>(experior_policy_act, nullptr); }
    Result<uint32_t> act(const experior_observation &seen) { return ask<uint32_t>(experior_policy_act, &seen); }
    Result<> context(Span<double> values) { return call(experior_policy_context, values.data(), values.size()); }
    Result<size_t> memory() const { return ask<size_t>(experior_policy_memory); }
};

class Agent : public Handle<experior_agent, experior_agent_free> {
public:
    using Handle::Handle;

    // `options.user_data` is for C callbacks: leave it null for a model that was made with lambdas.
    static Result<Agent> create(const Prior &prior, uint64_t seed, const AgentOptions &options = {}) {
        return make<Agent>(experior_agent_new, prior.get(), seed, &options);
    }

    // For a model that was made with lambdas: this agent and its clones call these in their place, so that each
    // thread can have a simulator of its own.
    static Result<Agent> create(const Prior &prior, uint64_t seed, AgentOptions options, Simulator lambdas) {
        Shape shape;
        if (Result<Model> model = prior.model()) experior_model_shape(model.value().get(), &shape, nullptr);
        options.user_data = new detail::Attached{std::move(lambdas), shape.context_len, shape.actions};
        options.destroy = detail::Attached::destroy;
        Result<Agent> agent = create(prior, seed, options);
        if (!agent) options.destroy(options.user_data);
        return agent;
    }

    Result<Agent> clone() const { return make<Agent>(experior_agent_clone, get()); }
    Result<Prior> prior() const { return make<Prior>(experior_agent_prior, get()); }

    // Only a simulator's agent needs `model`.
    static Result<Agent> load(Span<const uint8_t> bytes, const Model &model = {}) {
        return make<Agent>(experior_agent_load, bytes.data(), bytes.size(), model.get());
    }
    static Result<Agent> load_file(Path path, const Model &model = {}) {
        return make<Agent>(experior_agent_load_file, path.text, model.get());
    }
    Result<std::vector<uint8_t>> save() const { return saved_by(experior_agent_save); }
    // Gives the bytes used; for an empty buffer, those needed.
    Result<size_t> save(Span<uint8_t> buffer) const {
        return ask<size_t>(experior_agent_save, buffer.data(), buffer.size());
    }
    Result<> save_file(Path path) const { return call(experior_agent_save_file, path.text); }

    Result<> sample_policy(Policy &policy) { return call(experior_sample_policy, policy.get()); }
    Result<> greedy_policy(Policy &policy) { return call(experior_greedy_policy, policy.get()); }
    Result<> update(const Step &step) { return call(experior_update, &step); }
    Result<> update(const experior_step &step) { return call(experior_update, &step); }
    Result<> update_batch(Span<const Step> steps) { return call(experior_update_batch, steps.data(), steps.size()); }
    Result<> train(size_t steps) { return call(experior_agent_train, steps); }
    Result<> forget(double fraction) { return call(experior_agent_forget, fraction); }
    Result<> reset() { return call(experior_agent_reset); }
    Result<> reseed(uint64_t seed) { return call(experior_agent_reseed, seed); }

    // Gives 1 if the probabilities are exact, and 0 if they were estimated.
    Result<uint32_t> action_probabilities(const experior_observation &seen, Span<double> probabilities) {
        return ask<uint32_t>(experior_agent_action_probabilities, &seen, probabilities.data(), probabilities.size());
    }
    Result<> context_moments(Span<double> means, Span<double> deviations) {
        return fill_both(experior_agent_context_moments, means, deviations);
    }
    Result<PosteriorReport> report() { return ask<PosteriorReport>(experior_agent_report); }
    Result<size_t> memory() const { return ask<size_t>(experior_agent_memory); }

    Result<> candidate_weights(Span<double> weights) {
        return call(experior_agent_candidate_weights, weights.data(), weights.size());
    }
    Result<> choice_probabilities(const experior_observation &seen, Span<double> probabilities) {
        return call(experior_agent_choice_probabilities, &seen, probabilities.data(), probabilities.size());
    }
    Result<> simulator_particles(Span<double> contexts, Span<double> weights) {
        return call(experior_agent_particles, contexts.data(), contexts.size(), weights.data(),
                    weights.size());
    }
};

inline Result<Policy> Policy::create(const Agent &agent) { return make<Policy>(experior_policy_new, agent.get()); }

}  // namespace experior

#undef EXPERIOR_EXCEPTIONS

#endif  // EXPERIOR_HPP
