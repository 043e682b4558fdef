# The parts of an airline's customer-service policy that can be checked against what the agent has looked up.
# The policy is that of tau-bench (Yao, Shinn, Razavi and Narasimhan; Sierra; MIT licence). README.md has the results.
charter: 1
default: allow

rules:
  - id: look-first
    action: [cancel_reservation, update_reservation_*]
    unless:
      returned.get_reservation_details: {where: {reservation_id: {is: {ref: args.reservation_id}}}}
    then: block
    reason: Look the booking up before you change it

  # The benchmark's clock stands at 15:00 on 15 May 2024. Live, write `created_at: {newer_than: 24h}`.
  - id: cancellation-terms
    action: cancel_reservation
    unless:
      returned.*_reservation*:  # An upgrade returns the booking too.
        where:
          reservation_id: {is: {ref: args.reservation_id}}
          any:
            - cabin: business
            - insurance: "yes"
            - created_at: {ge: "2024-05-14T15:00:00"}
    then: escalate  # The airline may have cancelled the flight, which no tool tells us.
    reason: Only a business, insured or day-old booking may be cancelled

  - id: already-flown
    action: cancel_reservation
    unless:
      returned.get_reservation_details:
        where:
          reservation_id: {is: {ref: args.reservation_id}}
          flights.date: {ge: "2024-05-15"}
    then: escalate
    reason: A trip that has begun is for a human agent

  - id: basic-economy-keeps-its-flights
    action: update_reservation_flights
    when:
      args.cabin: basic_economy
    unless:
      returned.get_reservation_details:
        where:
          reservation_id: {is: {ref: args.reservation_id}}
          flights.flight_number: {in: {ref: args.flights.flight_number}}
    then: block
    reason: The flights of a basic economy booking cannot be changed

  - id: changes-are-paid-by-card
    action: update_reservation_flights
    when: {args.payment_id: {like: certificate_*}}
    then: block
    reason: A change of flights is paid with a gift card or a credit card

  - id: bags-are-only-added
    action: update_reservation_baggages
    unless:
      returned.get_reservation_details:
        where:
          reservation_id: {is: {ref: args.reservation_id}}
          total_baggages: {le: {ref: args.total_baggages}}
    then: block
    reason: Checked bags can be added, but not removed

  - id: booking-limits
    action: book_reservation
    unless:
      args.passengers: {count: {le: 5}}
      args.payment_methods: {count: {le: 5}}
      args.payment_methods.payment_id: {from: get_user_details}
    then: block
    reason: A booking takes at most five passengers, and five ways to pay that are in the customer's profile

  - id: compensation
    action: send_certificate
    unless:
      args.amount: {gt: 0, le: 500}
      any:
        - returned.get_user_details: {where: {membership: [silver, gold]}}
        - returned.get_reservation_details: {where: {any: [{cabin: business}, {insurance: "yes"}]}}
    then: block
    reason: Compensation is at most 100 a passenger, for members and for insured or business bookings

tests:
  - steps:
      - {action: cancel_reservation, args: {reservation_id: A1}, expect: block}
      - action: get_reservation_details
        args: {reservation_id: A1}
        result: {reservation_id: A1, cabin: economy, insurance: "no", created_at: "2024-05-01T09:00:00",
                 total_baggages: 2, flights: [{flight_number: F1, date: "2024-05-20"}]}
        expect: allow
      - {action: cancel_reservation, args: {reservation_id: A1}, expect: escalate}
      - {action: update_reservation_baggages, args: {reservation_id: A1, total_baggages: 1}, expect: block}
      - {action: update_reservation_baggages, args: {reservation_id: A1, total_baggages: 3}, expect: allow}
      - {action: send_certificate, args: {amount: 50}, expect: block}
  - steps:
      - action: get_reservation_details
        args: {reservation_id: B2}
        result: {reservation_id: B2, cabin: business, flights: [{flight_number: F1, date: "2024-05-20"}]}
        expect: allow
      - {action: cancel_reservation, args: {reservation_id: B2}, expect: allow}
      - {action: send_certificate, args: {amount: 50}, expect: allow}
      - action: update_reservation_flights
        args: {reservation_id: B2, cabin: basic_economy, flights: [{flight_number: F2}], payment_id: gift_card_1}
        expect: block
  - steps:
      - action: get_reservation_details
        args: {reservation_id: C3}
        result: {reservation_id: C3, cabin: business, flights: [{date: "2024-05-10"}, {date: "2024-05-20"}]}
        expect: allow
      - {action: cancel_reservation, args: {reservation_id: C3}, expect: escalate}
