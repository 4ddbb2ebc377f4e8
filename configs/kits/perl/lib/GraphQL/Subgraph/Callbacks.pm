package GraphQL::Subgraph::Callbacks;

use v5.36;

use Carp        qw(croak);
use Digest::SHA qw(sha256_hex);
use Fcntl       qw(LOCK_EX);
use File::Path  qw(make_path);
use File::Temp  ();
use HTTP::Tiny;
use JSON::MaybeXS qw(decode_json encode_json);

my $ATTEMPTS    = 3;
my $MAX_PENDING = 100;
my $TIMEOUT_S   = 10;

sub new ($class, $directory) {
    make_path($directory, { mode => oct 700 });
    return bless { directory => $directory }, $class;
}

# HTTP::Tiny gives 599 if there was no answer.
sub _may_pass ($status) {
    return $status >= 500 || $status == 408 || $status == 429;
}

# Gives the status, after a few attempts if the failure may pass. A POST whose answer is lost may arrive twice.
sub _post ($subscription, $action, %more) {
    my $to   = $subscription->{request}{extensions}{subscription};
    my %body = (kind => 'subscription', action => $action, id => $to->{subscriptionId}, verifier => $to->{verifier});
    my %post = (
        headers => { 'Content-Type' => 'application/json', 'Subscription-Protocol' => 'callback/1.0' },
        content => encode_json({ %body, %more }),
    );
    my $http = HTTP::Tiny->new(timeout => $TIMEOUT_S, verify_SSL => 1, map { $_ => undef } qw(proxy http_proxy https_proxy));
    my $status;
    for (1 .. $ATTEMPTS) {
        $status = $http->post($to->{callbackUrl}, \%post)->{status};
        last if !_may_pass($status);
    }
    return $status;
}

sub _prefix ($topic) {
    return sha256_hex(encode_json(["$topic"]));
}

sub add ($self, $topic, $subscription) {
    return 0 if _post($subscription, 'check') >= 300;
    my $file = File::Temp->new(DIR => $self->{directory}, TEMPLATE => 'X' x 16);
    print {$file} encode_json({ %{$subscription}, pending => [] });
    close $file or croak "Cannot write $file: $!";
    my $path = $file->filename =~ s{([^/]+)\z}{_prefix($topic) . ".$1"}exr;
    rename $file->filename, $path or croak "Cannot write $path: $!";
    $file->unlink_on_destroy(0);
    return 1;
}

sub paths ($self, $topic = undef) {
    my $prefix = defined $topic ? _prefix($topic) : '[[:xdigit:]]{64}';
    opendir my $directory, $self->{directory} or croak "Cannot read $self->{directory}: $!";
    return map { "$self->{directory}/$_" } grep { /\A $prefix [.]/x } readdir $directory;
}

# Keeps each subscription for which $step is true. The lock keeps the events of several processes in one order.
sub _update ($self, $topic, $step) {
    for my $path ($self->paths($topic)) {
        open my $file, '+<:raw', $path or $!{ENOENT} ? next : croak "Cannot open $path: $!";    ## no critic (RequireBriefOpen)
        flock $file, LOCK_EX or croak "Cannot lock $path: $!";
        next if !-e $path;
        my $before       = do { local $/ = undef; <$file> };
        my $subscription = eval { decode_json($before) };
        my $had_pending  = $subscription && @{ $subscription->{pending} };
        if (!$subscription || !$step->($subscription)) {
            unlink $path;
        }
        elsif ($had_pending || @{ $subscription->{pending} }) {
            seek $file, 0, 0;
            truncate $file, 0;
            print {$file} encode_json($subscription);
        }
        close $file or croak "Cannot write $path: $!";
    }
    return;
}

# Sends the pending events in order, and says whether the subscription goes on. The router answers 404 once no
# client is left. An event that it cannot take now waits; one that is given up ends the stream with an error.
sub _deliver ($subscription) {
    my $pending = $subscription->{pending};
    while (@{$pending}) {
        my $status = _post($subscription, 'next', payload => $pending->[0]);
        return 0 if $status == 404;
        if ($status < 300) {
            shift @{$pending};
            next;
        }
        my $has_room = @{$pending} < $MAX_PENDING;
        return 1 if _may_pass($status) && $has_room;
        $status = _post($subscription, 'complete', errors => [ { message => "An event was not delivered (status $status)." } ]);
        return $status >= 300 && $status != 404 && $has_room;
    }
    return 1;
}

sub publish ($self, $topic, $result_for) {
    return $self->_update($topic, sub ($subscription) {
        push @{ $subscription->{pending} }, $result_for->($subscription);
        return _deliver($subscription);
    });
}

sub heartbeat ($self) {
    return $self->_update(undef, sub ($subscription) {
        return _deliver($subscription) && _post($subscription, 'check') != 404;
    });
}

sub complete ($self, $topic) {
    return $self->_update($topic, sub ($subscription) {
        return 0 if !_deliver($subscription);
        my @lost = @{ $subscription->{pending} } ? (errors => [ { message => 'An event was not delivered.' } ]) : ();
        _post($subscription, 'complete', @lost);
        return 0;
    });
}

1;

__END__

=head1 NAME

GraphQL::Subgraph::Callbacks - stores subscriptions, and POSTs their events to the router

=head1 DESCRIPTION

Internal to L<GraphQL::Subgraph>. It speaks version 1.0 of Apollo's HTTP callback protocol. Each subscription is a file
of JSON, whose name starts with the hash of its topic.

=cut
